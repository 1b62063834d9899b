-- Lists a slice of the devices whose keys run on rules that have since changed. The pass is kept in
-- Redis, so anyone can take it further, and it survives whoever began it.
--
-- KEYS    the partition
-- ARGV    the step that the caller has just finished and the step after it, or two blanks; a size
-- Result  {this step, the next step, devices on lines}; the steps are blank when the pass is over

local step = redis.call('HGET', STATE, 'retime')
if step == ARGV[1] then
  step = ARGV[2] ~= '' and ARGV[2]
  redis.call('HDEL', STATE, 'retime')
  if step then
    redis.call('HSET', STATE, 'retime', step)
  end
end
if not step then
  return { head, { '', '', '' } }
end

local pass, cursor = string.match(step, '^(%d+):(%d+)$')
local next_cursor, found = unpack(redis.call('HSCAN', RECORDS, cursor, 'COUNT', ARGV[3]))

local function is_stale(text)
  local d = decode(text)
  local learns = auto_rule_of(d.product, d.timeout) ~= nil
  return d.link ~= '' or d.span ~= timeout_of(d) or learns ~= (d.rhythm ~= nil)
end

-- Matches a reachable device with no other flag, no gateway, no connection and no rhythm. It captures the timeout that
-- its key runs on, its product and its own timeout. Devices that agree in those get the same answer.
local PLAIN = '^r\t%d+\t%d+\t%l+\t%-?%d+\t(%d+\t[^\t]*\t%d*)\t\t\t\t\t[%d ]*$'

local names, answers = {}, {}
for i = 1, #found, 2 do
  local text = found[i + 1]
  local kind = string.match(text, PLAIN) or text
  if answers[kind] == nil then
    answers[kind] = string.sub(text, 1, 1) == 'r' and is_stale(text)
  end
  if answers[kind] then
    names[#names + 1] = found[i]
  end
end

return { head, { step, next_cursor ~= '0' and pass .. ':' .. next_cursor or '', table.concat(names, '\n') } }
