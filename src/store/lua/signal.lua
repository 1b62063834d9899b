-- Applies evidence about devices, in order. The only way online.
--
-- KEYS    the partition, then a status key for each signal
-- ARGV    1 if unknown devices may register, how many more may, the time after which the caller
--         may have been evicted, then each signal as device, product, verb, gateway and argument
--         with tabs between them
-- Result  {devices in the partition, {index from 0, refusal, ...}}

local NAMELESS_BIRTH = 'birth;'

local registers, room = ARGV[1] == '1', tonumber(ARGV[2])
if now > tonumber(ARGV[3]) then
  return redis.error_reply('LAPSED this daemon has been out of touch, and waits for its next heartbeat')
end

local function hear(d, gateway, reason, link)
  if d.leaving then
    -- A report just behind a disconnect was sent before it.
    if not link and now < deadline_of(d) then
      return
    end
    drop_link(d)
  end
  d.seen, d.caught_up = now, true
  if gateway ~= '' and gateway ~= d.gateway then
    d.gateway, d.untold = gateway, true
  end
  -- A device with a connection of its own does not depend on a gateway that also lists it.
  d.via = gateway ~= '' and (d.via or d.link == '' or link ~= nil)
  if link then
    -- A birth that names no connection is about the one on record, whose disconnect must still match.
    d.link, d.linked = (link == NAMELESS_BIRTH and d.link ~= '') and d.link or link, now
  end
  schedule(d)
  if not d.reachable then
    transition(d, true, reason)
  end
end

local function mark(d, marked)
  if (d.marked or false) ~= marked then
    touch(d)
    d.marked, d.untold = marked, true
  end
end

local verbs = {}

function verbs.report(d, gateway)
  hear(d, gateway, 'report')
end

function verbs.connect(d, gateway, link)
  hear(d, gateway, 'connect', link)
end

verbs.birth = verbs.connect

function verbs.retained(d, gateway, link)
  if not d.seen then
    hear(d, gateway, 'retained', link)
  end
end

function verbs.disconnect(d, _, link)
  if d.leaving or string.sub(d.link, 1, #link) ~= link then
    return
  end
  catch_up(d)
  drop_link(d)
  if d.reachable then
    d.leaving, d.linked = true, now
    schedule(d)
  end
end

function verbs.still_connected(d, gateway, argument)
  local at, link = string.match(argument, '^(%d+) (.*)$')
  local is_on_record = d.link == link or (link == NAMELESS_BIRTH and d.link ~= '')
  if d.reachable and not is_on_record or not d.reachable and d.since <= tonumber(at) then
    hear(d, gateway, 'connect', link)
  end
end

function verbs.still_disconnected(d, gateway, link)
  if d.link ~= '' then
    verbs.disconnect(d, gateway, link)
  end
end

function verbs.snapshot(d, _, status)
  if status ~= 'offline' then
    mark(d, status == 'unstable')
    hear(d, '', 'snapshot')
  elseif d.reachable then
    go_offline(d, 'snapshot')
  end
end

function verbs.orphan(d, gateway, at)
  if d.reachable and d.via and d.gateway == gateway and d.seen <= tonumber(at) then
    go_offline(d, 'gateway')
  end
end

function verbs.retime(d)
  if d.reachable then
    schedule(d)
  end
end

function verbs.note(d, _, note)
  emit(d, 'note', d.reason, note)
end

local REGISTERING = { report = true, birth = true, retained = true, snapshot = true }

local signals, names = {}, {}
for i = 1, #ARGV - 3 do
  signals[i] = { string.match(ARGV[i + 3], '^([^\t]*)\t([^\t]*)\t([^\t]*)\t([^\t]*)\t(.*)$') }
  names[i] = signals[i][1]
end
load(names)

local refused = {}
for i, signal in ipairs(signals) do
  local name, product, verb, gateway, argument = unpack(signal)
  local d, may_register = devices[name], registers and REGISTERING[verb]
  if not d and may_register and room > 0 then
    d, room = create(name, i, product), room - 1
  end
  if not d then
    push(refused, i - 1, may_register and 'full' or 'unknown')
  elseif d.disabled then
    push(refused, i - 1, 'disabled')
  else
    verbs[verb](d, gateway ~= name and gateway or '', argument)
    conclude(d, verb == 'snapshot' and verb or d.reason)
  end
end

return { commit(), { redis.call('HLEN', RECORDS), refused } }
