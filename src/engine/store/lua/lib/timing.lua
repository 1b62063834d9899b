-- Works out a device's last evidence and deadline. It changes no device.

-- How long a device that has disconnected has to connect again before it is offline.
local LAST_SECOND = 1000
-- The name of a connection that a device announced without naming it.
local NAMELESS_BIRTH = 'birth;'

-- A plain device is kept online by extending its key, without a look at its record.
local function is_plain(d)
  return d.link == '' and not d.via and not d.leaving
end

-- A doubt in the future is from before the clock was stepped back. It is moved to just before now, so that evidence
-- from now on settles it. `rest` is what follows the time in its field.
local function in_the_past(field, at, rest)
  if at > now then
    at = now - 1
    redis.pcall('HSET', STATE, field, string.format('%d%s', at, rest))
  end
  return at
end

-- What doubt.lua has recorded, read when first needed.
local doubts
local function connection_doubts()
  if not doubts then
    local restart, log, reconnect = unpack(redis.call('HMGET', STATE, 'doubt:restart', 'doubt:log', 'doubt:reconnect'))
    local at, stale = string.match(restart or '0 0', '^(%d+) (%d)$')
    doubts = {
      restart = in_the_past('doubt:restart', tonumber(at), ' ' .. stale), stale_births = stale == '1',
      missed_log = in_the_past('doubt:log', tonumber(log) or 0, ''),
      reconnect = in_the_past('doubt:reconnect', tonumber(reconnect) or 0, ''),
    }
  end
  return doubts
end

-- The last time at which the device's connection may have ended without our being told, or 0. A
-- connection through a gateway is never in doubt, because the gateway's own connection stands for it,
-- and a sleeping device has none to lose.
local function doubted_at(d)
  if d.link == '' or d.via or d.asleep then
    return 0
  end
  local doubt = connection_doubts()
  local depends_on_log = not d.retained and string.find(d.link, '^mosquitto;')
  return math.max(doubt.restart, depends_on_log and doubt.missed_log or 0)
end

-- When a reachable device goes offline, and for what reason.
local function deadline_of(d)
  if d.leaving then
    return d.linked + LAST_SECOND, 'disconnect'
  end
  local rules = rules_of(d.product)
  if d.link == '' or rules.require_reports then
    return d.seen + d.span, 'timeout'
  end
  -- Every report renews the lease. A connection in doubt lasts one timeout, unless a report confirms it.
  local lease_end, doubt = d.seen + rules.lease, doubted_at(d)
  if d.seen <= doubt and doubt + d.span < lease_end then
    return doubt + d.span, 'timeout'
  elseif d.seen <= d.linked or d.span <= rules.lease then
    return lease_end, 'lease'
  end
  return d.seen + d.span, 'timeout'
end

-- Brings `seen` up to date with the reports that moved only the key. Once the key is gone, its entry
-- among the deadlines is the latest time that it is known to have lasted until. A rhythm has the
-- time of the last report, so a device that has one is always up to date.
local function catch_up(d)
  if d.reachable and not d.due and not d.caught_up and not d.rhythm and is_plain(d) then
    local left = redis.call('PTTL', d.key)
    local expiry = left >= 0 and now + left or math.min(tonumber(redis.call('ZSCORE', DEADLINES, d.name)) or now, now)
    d.seen = math.min(math.max(d.seen, expiry - d.span), now)
  end
  d.caught_up = true
end

