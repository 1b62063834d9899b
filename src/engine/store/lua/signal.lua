-- Applies evidence about devices, in order. This is the only script that brings a device online.
--
-- KEYS    the partition, then a status key for each signal
-- ARGV    1  1 if unknown devices may register
--         2  how many more devices may register
--         3  the time after which the call is rejected, because its daemon may have been evicted
--         4  1 if children are bound to their gateway
--         5  the watermark
--         6  the time of the last recovery
--         7  the length of the prefix of the status keys
--         8  a byte for each signal, which says which of the following arguments describes it
--         then each different description, with tabs between its fields: product, verb, gateway, 1 if the broker
--         retains the message (? if that is only assumed), and the verb's argument
-- Result  {devices in the partition, {index from 0, refusal, ...}}

local registers, room, binds = ARGV[1] == '1', tonumber(ARGV[2]), ARGV[4] == '1'
if now > tonumber(ARGV[3]) then
  return redis.error_reply('LAPSED this daemon has been out of touch, and waits for its next heartbeat')
end

local function starts_with(text, prefix)
  return string.sub(text, 1, #prefix) == prefix
end

-- Sets a flag of the record that changes neither the deadline nor anything that events show.
local function set_flag(d, flag, value)
  if (d[flag] or false) ~= value then
    touch(d)
    d[flag] = value
  end
end

-- Records whether the device was heard directly or through a gateway.
local function follow_route(d, gateway, link)
  if gateway == '' then
    if d.via then
      drop_link(d)
      d.via, d.bridged, d.retained = false, false, false
      if not (binds or d.assigned) then
        d.gateway, d.untold = '', true
      end
    end
  -- A device with a working connection of its own does not depend on a gateway that also lists it.
  elseif link or d.via or d.link == '' or not d.reachable or d.seen <= doubted_at(d) then
    if not d.via or gateway ~= d.gateway then
      drop_link(d)
      d.via, d.bridged, d.retained = true, false, false
    end
    if gateway ~= d.gateway then
      d.gateway, d.assigned, d.untold = gateway, false, true
    end
  end
end

local function has_schedule(d)
  return rules_of(d.product).has_schedule or cjson.decode(redis.call('HGET', DETAILS, d.name) or '{}').schedule ~= nil
end

-- Learns from the gap that a sign of life ends. A silence with a known cause, such as a disconnect, says nothing about
-- how often the device reports.
local function note_gap(d)
  local rule = d.rhythm and auto_rule_of(d.product, d.timeout)
  if rule then
    local has_cause = d.leaving or not d.reachable and d.reason ~= 'timeout'
    local since = has_cause and now or watched_since(ARGV[5], ARGV[6])
    note_report(d.rhythm, rule, since, not d.reachable and has_schedule(d))
  end
end

-- Handles a sign of life: restarts the device's timeout and brings it online. `link` identifies the connection, if
-- the signal announces a new one.
local function hear(d, gateway, reason, link)
  -- A report that arrives just after a disconnect was sent before it.
  if d.leaving and not link and now < d.linked + LAST_SECOND then
    return
  end
  note_gap(d)
  if d.leaving then
    -- A later report shows that the device has connected again, and that we missed its birth.
    if not link and d.was_connected and reason == 'report' and gateway == '' then
      link = NAMELESS_BIRTH
    end
    drop_link(d)
    d.retained = false
  end
  if reason == 'snapshot' then
    d.via = false
  elseif gateway ~= '' or d.via then
    follow_route(d, gateway, link)
  end
  if d.link ~= '' and d.linked <= doubted_at(d) then
    -- Connects may have been missed, so this may be a newer connection than the one on record. Keep only the part of
    -- its name that says which source reported it, so that any disconnect from that source matches.
    d.link, d.linked = string.match(d.link, '^[^;]*;?'), now
  end
  if link then
    -- A birth that names no connection is about the one on record, whose disconnect must still match.
    d.link, d.linked = (link == NAMELESS_BIRTH and d.link ~= '') and d.link or link, now
  end
  d.seen, d.caught_up, d.gone = now, true, nil
  schedule(d)
  if not d.reachable then
    transition(d, true, reason)
  end
end

local function connect(d, gateway, reason, link, retained)
  hear(d, gateway, reason, link)
  set_flag(d, 'asleep', false)
  set_flag(d, 'retained', retained)
  set_flag(d, 'bridged', gateway ~= '' and link == NAMELESS_BIRTH)
end

-- Whether a disconnect is about the connection on record. It is assumed to be, unless both connections have names
-- that can be compared, and they differ.
local function ends_connection(d, gateway, link)
  if d.asleep or gateway ~= '' and d.seen and not (d.via and d.gateway == gateway) then
    return false
  end
  return d.link == NAMELESS_BIRTH or starts_with(d.link, link) or starts_with(link, d.link) or d.linked <= doubted_at(d)
end

local function disconnect(d, unqueued)
  local was_connected = d.link ~= ''
  catch_up(d)
  drop_link(d)
  d.gone = true
  if d.reachable then
    d.leaving, d.linked, d.was_connected, d.unqueued = true, now, was_connected, unqueued
    schedule(d)
  end
end

local verbs = {}

function verbs.report(d, gateway)
  hear(d, gateway, 'report')
end

-- A state message, which a bridge may have sent from its cache. `seen_at` is when the device itself last sent
-- something, if the message says so.
function verbs.state(d, gateway, seen_at)
  seen_at = not d.reachable and d.seen and tonumber(seen_at)
  if seen_at and seen_at > d.since or not seen_at and not d.gone then
    hear(d, gateway, 'report')
    set_flag(d, 'bridged', d.via or false)
  end
end

function verbs.sleep(d, gateway)
  hear(d, gateway, 'report')
  set_flag(d, 'asleep', not d.leaving)
end

function verbs.connect(d, gateway, link, retained)
  connect(d, gateway, 'connect', link, retained)
end

verbs.birth = verbs.connect

function verbs.disconnect(d, gateway, link, retained, assumed)
  retained = retained and (d.reachable or not assumed)
  if d.leaving or not d.reachable and d.gone then
    -- A will and an event from the broker may both report the same disconnect. The broker's event has a link and is
    -- never retained, so it must not overwrite what the will has set.
    if link == '' then
      set_flag(d, 'retained', retained)
      set_flag(d, 'assumed', retained and assumed)
    end
  elseif ends_connection(d, gateway, link) then
    -- Sparkplug's births are sent at QoS 0 and never retained, so the broker would not keep the next one for us.
    disconnect(d, starts_with(link, 'sparkplug;'))
    d.retained, d.assumed = retained, retained and assumed
  end
end

-- The broker's retained birth, replayed after a gap. It changes the device's state only if it has replaced a retained
-- will, or if the broker has restarted and lost its older retained messages.
function verbs.retained_birth(d, gateway, link)
  local doubt = connection_doubts()
  if d.link == '' then
    local may_be_restored = doubt.stale_births and not d.reachable and d.since <= doubt.restart
    if d.gone and d.retained and not may_be_restored then
      connect(d, gateway, 'connect', link, true)
    end
  elseif d.via or d.seen > doubt.restart then
    set_flag(d, 'retained', true)
  elseif d.reachable and not doubt.stale_births then
    connect(d, gateway, 'connect', link, true)
  end
end

function verbs.trusted_birth(d, gateway, link)
  if d.seen or d.gone then
    verbs.retained_birth(d, gateway, link)
  else
    connect(d, gateway, 'retained', link, true)
  end
end

-- The broker's retained will, replayed after a gap. It disconnects the device only if it has replaced a retained
-- birth.
function verbs.retained_will(d, gateway)
  if d.link ~= '' and d.retained and ends_connection(d, gateway, '') then
    disconnect(d, false)
  elseif d.gone then
    set_flag(d, 'retained', true)
    set_flag(d, 'assumed', false)
  end
end

function verbs.still_connected(d, gateway, argument, retained)
  local at, link = string.match(argument, '^(%d+) (.*)$')
  local is_on_record = d.link == link or (link == NAMELESS_BIRTH and d.link ~= '')
  if d.reachable and not is_on_record or not d.reachable and d.since <= tonumber(at) then
    connect(d, gateway, 'connect', link, retained)
  end
end

function verbs.still_disconnected(d, ...)
  if d.link ~= '' then
    verbs.disconnect(d, ...)
  end
end

function verbs.snapshot(d, _, status)
  if status ~= 'offline' then
    if (d.marked or false) ~= (status == 'unstable') then
      touch(d)
      d.marked, d.untold = status == 'unstable', true
    end
    hear(d, '', 'snapshot')
  elseif d.reachable then
    go_offline(d, 'snapshot')
  end
end

function verbs.gateway_down(d, gateway, at)
  if d.reachable and d.via and d.gateway == gateway and math.max(d.seen, d.since) <= tonumber(at) then
    go_offline(d, 'gateway')
  end
end

-- A bridge does not repeat what it said before it lost the broker, so its children return with it,
-- except those whose own deadline has passed meanwhile.
function verbs.gateway_up(d, gateway)
  if not d.reachable and d.reason == 'gateway' and d.bridged and not d.gone and d.gateway == gateway then
    d.span = timeout_of(d)
    if deadline_of(d) > now then
      schedule(d)
      transition(d, true, 'connect')
    else
      d.span = nil
    end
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

local REGISTERING = {
  report = true, state = true, sleep = true, birth = true, trusted_birth = true, snapshot = true,
}

local refused = {}

local function apply(i, name, text, product, verb, gateway, retained, argument)
  gateway = gateway ~= name and gateway or ''
  -- A child that its gateway reports as disconnected is registered too, so that its cached state cannot bring it
  -- online later.
  local d = open(name, i, text)
  local may_register = registers and (REGISTERING[verb] or verb == 'disconnect' and gateway ~= '')
  if not d and may_register and room > 0 then
    d, room = create(name, i, product), room - 1
    d.gateway = gateway
  end
  if not d then
    push(refused, i - 1, may_register and 'full' or 'unknown')
  elseif d.disabled then
    push(refused, i - 1, 'disabled')
  elseif binds and gateway ~= '' and gateway ~= d.gateway then
    push(refused, i - 1, 'unbound')
  else
    verbs[verb](d, gateway, argument, retained ~= '', retained == '?')
    conclude(d, verb == 'snapshot' and verb or d.reason)
  end
end

local signals = {}
for i = 1, #ARGV - 8 do
  local signal = { string.match(ARGV[i + 8], '^([^\t]*)\t([^\t]*)\t([^\t]*)\t([1?]?)\t(.*)$') }
  local _, verb, gateway, _, argument = unpack(signal)
  signal.is_plain = gateway == '' and (verb == 'report' or verb == 'snapshot' and argument == 'online')
  signals[i] = signal
end

local names, order, brought_online = names_in_keys(ARGV[7]), ARGV[8], {}
local texts = redis.call('HMGET', RECORDS, unpack(names))
for i = 1, #names do
  local name, signal = names[i], signals[byte(order, i)]
  local text = brought_online[name] or texts[i]
  local record = signal.is_plain and not devices[name] and (text or registers and room > 0)
    and bring_online_directly(name, i, text, signal)
  if record then
    brought_online[name], room = record, text and room or room - 1
  else
    apply(i, name, text, unpack(signal))
  end
end

return { commit(), { redis.call('HLEN', RECORDS), refused } }
