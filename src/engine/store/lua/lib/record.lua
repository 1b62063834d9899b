-- The stored form of a device: one line of fields with tabs between them.
--
--   flags    one letter for each of these that is true:
--              r  reachable
--              f  flapping
--              m  marked unstable by a snapshot
--              d  disabled
--              v  last heard through its gateway
--              a  its gateway was assigned by an operator, not learned from reports
--              b  its gateway is a bridge that passes on only changes, so it returns when the bridge does
--              x  disconnected, and waiting a moment for a reconnect
--              c  with x: it had a connection on record when it disconnected
--              u  with x: the broker would neither queue nor retain its next birth
--              w  the last that was said about its connection is a will or a disconnect
--              q  with x and k: that its will was retained is only assumed
--              s  it has announced that it sleeps, so its disconnect is no outage
--              k  the broker keeps its last birth or will as a retained message
--   seq, since, reason   its last event's number, and the time and cause of its last transition
--   seen     last evidence, in ms after `since`; a plain report moves only the status key
--   span     the timeout that the status key runs on
--   product, timeout, gateway   from the registry; the timeout is the device's own setting, if any
--   link, linked   the connection on record, and when it began or (with x) ended
--   due      the deadline it has missed, while it waits for its verdict
--   flips    earlier transitions within the flap window, in ms before `since`
--
-- If the device's timeout is learned, its rhythm follows the last field: see rhythm.lua. For speed, shortcuts.lua,
-- inspect.lua, learn.lua and stale.lua match the records of plain devices with patterns of their own.

local RECORD = '^' .. string.rep('([^\t]*)\t', 12) .. '([^\t]*)$'

-- Reads a timeout setting: a number of ms, the text of an automatic one, or nil for a blank.
local function setting_of(text)
  return tonumber(text) or text ~= '' and text or nil
end

local function decode(text)
  local rhythm
  if has_rhythm(text) then
    rhythm, text = unpack_rhythm(text, {}), string.sub(text, 1, -RHYTHM_SIZE - 1)
  end
  local flags, seq, since, reason, seen, span, product, timeout, gateway, link, linked, due, flips =
    string.match(text, RECORD)
  since, seen = tonumber(since), tonumber(seen)
  local device = {
    reachable = flags == 'r', seq = tonumber(seq), since = since, reason = reason, seen = seen and since + seen,
    span = tonumber(span), product = product, gateway = gateway, link = link,
    timeout = setting_of(timeout),
    linked = tonumber(linked), due = tonumber(due), flips = flips, rhythm = rhythm,
    -- Named so that the table is made large enough for what changes.lua adds, and need not grow.
    name = nil, key = nil, changed = nil, text = nil,
  }
  if rhythm then
    device.seen, device.span = math.max(device.seen, rhythm.last), device.span and rhythm.span
  end
  if flags ~= 'r' and flags ~= '' then
    local function has(flag)
      return string.find(flags, flag, 1, true) ~= nil
    end
    device.reachable, device.flapping, device.marked = has('r'), has('f'), has('m')
    device.disabled, device.via, device.leaving = has('d'), has('v'), has('x')
    device.assumed = has('q')
    device.assigned, device.bridged, device.was_connected = has('a'), has('b'), has('c')
    device.unqueued, device.gone, device.retained, device.asleep = has('u'), has('w'), has('k'), has('s')
  end
  return device
end

-- The devices of one call share most of their numbers, and formatting one is slow.
local digits = {}
local function number_or_blank(number)
  if number and not digits[number] then
    digits[number] = string.format('%d', number)
  end
  return number and digits[number] or ''
end

local function encode_setting(timeout)
  return type(timeout) == 'string' and timeout or number_or_blank(timeout)
end

-- The record without its rhythm, as events carry it.
local function encode(d)
  return (d.reachable and 'r' or '') .. (d.flapping and 'f' or '') .. (d.marked and 'm' or '')
    .. (d.disabled and 'd' or '') .. (d.via and 'v' or '') .. (d.leaving and 'x' or '')
    .. (d.assigned and 'a' or '') .. (d.bridged and 'b' or '') .. (d.was_connected and 'c' or '')
    .. (d.unqueued and 'u' or '') .. (d.gone and 'w' or '') .. (d.retained and 'k' or '')
    .. (d.asleep and 's' or '') .. (d.assumed and 'q' or '') .. '\t'
    .. number_or_blank(d.seq) .. '\t' .. number_or_blank(d.since) .. '\t' .. d.reason .. '\t'
    .. number_or_blank(d.seen and d.seen - d.since) .. '\t' .. number_or_blank(d.span) .. '\t' .. d.product .. '\t'
    .. encode_setting(d.timeout) .. '\t' .. d.gateway .. '\t' .. d.link .. '\t' .. number_or_blank(d.linked) .. '\t'
    .. number_or_blank(d.due) .. '\t' .. d.flips
end

