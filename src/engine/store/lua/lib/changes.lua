-- Changes to devices. They gather in memory, and `commit` writes records, keys and events together.
--
-- A reachable device is in exactly one of two sorted sets. While its key runs it is in DEADLINES,
-- never later than the key's expiry. Once the key is gone it is in LAPSED, at the time that the
-- watermark must pass before it is called offline.

local devices, changed, events = {}, {}, {}
-- The arguments of the calls that `commit` makes: records to write, and entries of DEADLINES to add and to remove.
local records, deadlines, stopped = {}, {}, {}

-- Decodes the record of a device whose status key is at `index`, unless that has been done or it has none.
local function open(name, index, text)
  if text and not devices[name] then
    local d = decode(text)
    d.name, d.key = name, status_key(index)
    d.was_running, d.was_lapsed = d.reachable and not d.due, d.due ~= nil
    d.told_unstable = d.flapping or d.marked or false
    devices[name] = d
  end
  return devices[name]
end

-- Fetches the records of `names`, whose status keys are in the same order.
local function load(names)
  for i, text in ipairs(#names > 0 and redis.call('HMGET', RECORDS, unpack(names)) or {}) do
    open(names[i], i, text)
  end
end

local function touch(d)
  if not d.changed then
    d.changed, changed[#changed + 1] = true, d
  end
  d.text = nil
end

local function create(name, index, product)
  local d = {
    name = name, key = status_key(index), seq = 0, since = now, reason = 'registered', product = product,
    gateway = '', link = '', flips = '', told_unstable = false, untold = true, caught_up = true,
    -- See `decode`.
    seen = nil, span = nil, via = nil, expiry = nil, reachable = nil,
  }
  devices[name] = d
  touch(d)
  return d
end

local function emit(d, kind, reason, extra, due)
  d.text, d.untold = encode(d), false
  events[#events + 1] =
    kind .. '\t' .. d.name .. '\t' .. reason .. '\t' .. number_or_blank(due) .. '\t' .. (extra or '') .. '\t' .. d.text
end

local function announce(d, kind, reason, due)
  touch(d)
  d.seq = d.seq + 1
  emit(d, kind, reason, nil, due)
end

-- Ends one change to a device, by telling the log whatever it has not heard of it yet.
local function conclude(d, reason)
  local unstable = d.flapping or d.marked or false
  if unstable ~= d.told_unstable then
    d.told_unstable = unstable
    announce(d, unstable and 'unstable' or 'stable', d.flapping and 'flapping' or reason)
  elseif d.untold then
    emit(d, 'update', d.reason)
  end
end

-- What a record's `flips` become through a transition now, and whether that transition makes the device flap.
local function flips_after(since, reason, flips)
  local age = now - since
  if flap_count == 0 or age >= flap_window or reason == 'registered' or reason == 'disabled' then
    return '', false
  end
  local ages, count = number_or_blank(age), 2
  if flips ~= '' then
    for older in string.gmatch(flips, '%d+') do
      if age + older < flap_window then
        ages, count = ages .. ' ' .. number_or_blank(age + older), count + 1
      end
    end
  end
  return ages, count >= flap_count
end

local function count_flip(d)
  local flips, starts_flapping = flips_after(d.since, d.reason, d.flips)
  d.flapping = flap_count > 0 and (d.flapping or starts_flapping)
  d.flips, d.settles = d.flapping and '' or flips, d.flapping and now + flap_window
end

local function transition(d, reachable, reason, due)
  -- An operator who disables a device says nothing about its link.
  if reason == 'disabled' then
    d.flips = ''
  else
    count_flip(d)
  end
  d.reachable, d.since, d.reason = reachable, now, reason
  announce(d, reachable and 'online' or 'offline', reason, due)
end

-- Sets the device's key from its evidence and the rules now in force.
local function schedule(d)
  catch_up(d)
  touch(d)
  d.span = timeout_of(d)
  if auto_rule_of(d.product, d.timeout) then
    d.rhythm = d.rhythm or new_rhythm()
    d.rhythm.last, d.rhythm.span = d.rhythm.last or d.seen, d.span
  else
    d.rhythm = nil
  end
  local deadline = deadline_of(d)
  if deadline > now then
    d.expiry, d.due, d.verdict = deadline, nil, nil
  elseif not d.due then
    d.expiry, d.due, d.verdict = nil, now, now
  end
end

local function drop_link(d)
  touch(d)
  d.link, d.linked, d.leaving = '', nil, false
  d.was_connected, d.unqueued, d.assumed = nil, nil, nil
end

local function go_offline(d, reason)
  catch_up(d)
  -- A device that only fell silent may still be connected, so its disconnect must still match. What a
  -- bridge said of a child holds again when the bridge returns.
  if d.leaving or not (reason == 'timeout' or reason == 'lease' or reason == 'gateway' and d.bridged) then
    -- Only a will that is known to be retained lets a retained birth bring the device back.
    d.retained = d.retained and d.leaving and not d.assumed
    drop_link(d)
  end
  local due = d.due
  d.expiry, d.due, d.verdict, d.span, d.marked, d.asleep = nil, nil, nil, nil, false, nil
  transition(d, false, reason, due)
end

local function call_with(command, key, arguments)
  if #arguments > 0 then
    redis.call(command, key, unpack(arguments))
  end
end

local function push(list, first, second)
  list[#list + 1] = first
  list[#list + 1] = second
end

-- Returns the first part of the script's answer: see partition.lua.
local function commit()
  local lapsed, settling, returned = {}, {}, {}
  for _, d in ipairs(changed) do
    if d.expiry then
      -- See refresh.lua for the value.
      local expiry = number_or_blank(d.expiry)
      local value = not is_plain(d) and '@' .. expiry or d.rhythm and LEARNING or '-' .. number_or_blank(d.span)
      redis.call('SET', d.key, value, 'PXAT', expiry)
      push(deadlines, expiry, d.name)
    elseif d.was_running and (d.due or not d.reachable) then
      redis.call('DEL', d.key)
      push(stopped, d.name)
    end
    if d.verdict then
      push(lapsed, number_or_blank(d.verdict), d.name)
    elseif d.was_lapsed and not d.due then
      push(returned, d.name)
    end
    if not d.deleted then
      local text = d.text or encode(d)
      push(records, d.name, d.rhythm and pack_rhythm(text, #text, d.rhythm, 0) or text)
      if d.settles then
        push(settling, d.settles, d.name)
      end
    end
  end
  call_with('HSET', RECORDS, records)
  call_with('ZADD', DEADLINES, deadlines)
  call_with('ZREM', DEADLINES, stopped)
  call_with('ZREM', LAPSED, returned)
  call_with('ZADD', LAPSED, lapsed)
  call_with('ZADD', SETTLING, settling)
  if #events == 0 then
    return head
  end
  local time, count = split_position(head)
  local before, lines = head, table.concat(events, '\n')
  head = string.format('%d-%d', math.max(micros, time + 1), count + #events)
  redis.call('XADD', LOG, head, 'after', before, 'events', lines)
  redis.call('HSET', STATE, 'head', head)
  return head .. '\n' .. before .. '\n' .. lines
end

