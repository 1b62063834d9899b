-- Moves pending devices of a batch to their next step, and the counts with them. The only way to do so.
--
-- KEYS    the batch
-- ARGV    the letters of the steps that a device may be at, then each move as a position or a blank, a
--         device or a blank, the new letter, its status and any details, with tabs between them
-- Result  {now, the position and the device of each move that was made, on lines}

local SENDING = 'p'
-- Coming from SENDING, these show that the command went out: sent, succeeded, error and abandoned.
local WENT_OUT = { a = true, s = true, e = true, b = true }

if not expires then
  return { now, '' }
end
local from, cancelled = ARGV[1], redis.call('HEXISTS', STATE, 'cancelled') == 1

local moved, responses, notes, counts, sent = {}, {}, {}, { PENDING = 0 }, 0
for i = 2, #ARGV do
  local position, device, letter, status, details = string.match(ARGV[i], '^(%d*)\t([^\t]*)\t(.)\t(%u+)\t(.*)$')
  if position == '' then
    position = string.match(redis.call('HGET', NOTES, device) or '', '^%d+')
  end
  local old = position and step_at(position) or ''
  if old ~= '' and string.find(from, old, 1, true) and not (cancelled and letter == SENDING) then
    if #moved == 0 then
      -- A batch that was accepted must be able to end, and its size is bounded.
      run_even_when_full(STATE)
    end
    device = device ~= '' and device or redis.call('LINDEX', TARGETS, position)
    redis.call('SETRANGE', STEPS, position, letter)
    append(notes, device, string.format('%s\t%d\t', position, now) .. details)
    if status ~= 'PENDING' then
      append(responses, device, status)
      counts[status], counts.PENDING = (counts[status] or 0) + 1, counts.PENDING - 1
    end
    sent = sent + (old == SENDING and WENT_OUT[letter] and 1 or 0)
    moved[#moved + 1] = position .. '\t' .. device
  end
end

if #moved > 0 then
  write(NOTES, notes)
  write(RESPONSES, responses)
  count(counts)
  redis.call('HINCRBY', STATE, 'sent', sent)
  finish_if_done()
end
return { now, table.concat(moved, '\n') }
