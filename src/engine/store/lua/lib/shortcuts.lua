-- The two transitions that a whole fleet makes at once, done on the text of a record. That takes a third of the time of
-- decoding it, changing it with changes.lua and encoding it again, and writes exactly the same.
--
-- They are only for a device with a fixed timeout, and with no flag, gateway or connection. For any other, and for a
-- transition that makes a device flap, they change nothing and return nil.

local OFFLINE_RECORD = '^\t(%d+)\t(%d+)\t(%l+)\t[^\t]*\t\t([^\t]*)\t(%d*)\t\t\t\t\t([%d ]*)$'
local ONLINE_RECORD = '^r\t(%d+)\t(%d+)\t(%l+)\t(%-?%d+)\t(%d+)(\t[^\t]*\t%d*\t\t\t\t\t)([%d ]*)$'
local NOW, match, tonumber = number_or_blank(now), string.match, tonumber

-- What bringing an offline device online makes of its record, or of a new device of `product` if there is no `text`.
-- Returns the record, the value of the status key, and its expiry.
local function plan_online(text, product, reason)
  local seq, own, flips = 0, '', ''
  if text then
    local since, last_reason, starts_flapping
    seq, since, last_reason, product, own, flips = match(text, OFFLINE_RECORD)
    if not seq then
      return
    end
    flips, starts_flapping = flips_after(since, last_reason, flips)
    if starts_flapping then
      return
    end
  end
  local span = setting_in_force(product, own ~= '' and tonumber(own) or nil)
  if type(span) ~= 'number' then
    return
  end
  local record = 'r\t' .. number_or_blank(seq + 1) .. '\t' .. NOW .. '\t' .. reason .. '\t0\t' .. number_or_blank(span)
    .. '\t' .. product .. '\t' .. own .. '\t\t\t\t\t' .. flips
  return record, number_or_blank(-span), number_or_blank(now + span)
end

-- What a timeout makes of the record of a device whose key is gone and whose deadline was `due`. `may_time_out` gets
-- the deadline, the device's timeout and the time at which it was last seen.
local function plan_timeout(text, due, may_time_out)
  local seq, since, last_reason, seen, span, settings, flips = match(text, ONLINE_RECORD)
  if not seq then
    return
  end
  since, span = tonumber(since), tonumber(span)
  seen = math.max(since + seen, due - span)
  local starts_flapping
  flips, starts_flapping = flips_after(since, last_reason, flips)
  if starts_flapping or not may_time_out(due, span, seen) then
    return
  end
  return '\t' .. number_or_blank(seq + 1) .. '\t' .. NOW .. '\ttimeout\t' .. number_or_blank(seen - now) .. '\t'
    .. settings .. flips
end

-- Devices that changed together last time have the same record, so the plan for the previous device is kept.
local last_text, last_cause, record, value, time

local function write(name, event)
  local count = #records
  records[count + 1], records[count + 2], events[#events + 1] = name, record, event
  return record
end

-- `signal` is {product, reason}. Returns the device's new record.
local function bring_online_directly(name, index, text, signal)
  if text ~= last_text or signal ~= last_cause then
    last_text, last_cause, record, value, time = text, signal, plan_online(text, signal[1], signal[2])
  end
  if record then
    redis.call('SET', status_key(index), value, 'PXAT', time)
    local count = #deadlines
    deadlines[count + 1], deadlines[count + 2] = time, name
    return write(name, 'online\t' .. name .. '\t' .. signal[2] .. '\t\t\t' .. record)
  end
end

-- `entry` is the device's score among the deadlines, as text. Returns its new record.
local function time_out_directly(name, text, entry, may_time_out)
  if text ~= last_text or entry ~= last_cause then
    local due = math.min(tonumber(entry), now)
    last_text, last_cause, record, time = text, entry, plan_timeout(text, due, may_time_out), number_or_blank(due)
  end
  if record then
    stopped[#stopped + 1] = name
    return write(name, 'offline\t' .. name .. '\ttimeout\t' .. time .. '\t\t' .. record)
  end
end
