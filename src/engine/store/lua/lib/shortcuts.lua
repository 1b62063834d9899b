-- The two transitions that a whole fleet makes at once, done on the text of a record. That takes a third of the time of
-- decoding it, changing it with changes.lua and encoding it again, and writes exactly the same.
--
-- They are only for a device with a fixed timeout, and with no flag, gateway or connection. For any other, and for a
-- transition that makes a device flap, they change nothing and return nil.

local OFFLINE_RECORD = '^\t(%d+)\t(%d+)\t(%l+)\t[^\t]*\t\t([^\t]*)\t(%d*)\t\t\t\t\t([%d ]*)$'
local ONLINE_RECORD = '^r\t(%d+)\t(%d+)\t(%l+)\t(%-?%d+)\t(%d+)(\t[^\t]*\t%d*\t\t\t\t\t)([%d ]*)$'
local NOW, match, tonumber = number_or_blank(now), string.match, tonumber

-- Brings an offline device online, or a new one of `product` if there is no `text`. Returns its new record.
local function bring_online_directly(name, index, text, product, reason)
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
  local expiry, span_text = number_or_blank(now + span), number_or_blank(span)
  local record = 'r\t' .. number_or_blank(seq + 1) .. '\t' .. NOW .. '\t' .. reason .. '\t0\t' .. span_text .. '\t'
    .. product .. '\t' .. own .. '\t\t\t\t\t' .. flips
  redis.call('SET', status_key(index), number_or_blank(-span), 'PXAT', expiry)
  push(records, name, record)
  push(deadlines, expiry, name)
  events[#events + 1] = 'online\t' .. name .. '\t' .. reason .. '\t\t\t' .. record
  return record
end

-- Takes a device offline whose key is gone and whose deadline was `due`, if `may_time_out` allows that. That function
-- gets the deadline, the device's timeout and the time at which it was last seen. Returns the new record.
local function time_out_directly(name, text, due, may_time_out)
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
  local record = '\t' .. number_or_blank(seq + 1) .. '\t' .. NOW .. '\ttimeout\t' .. number_or_blank(seen - now) .. '\t'
    .. settings .. flips
  push(records, name, record)
  stopped[#stopped + 1] = name
  events[#events + 1] = 'offline\t' .. name .. '\ttimeout\t' .. number_or_blank(due) .. '\t\t' .. record
  return record
end

