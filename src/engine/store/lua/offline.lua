-- Looks at devices that may have missed their deadline. The only way to time out.
--
-- KEYS    the partition, then a status key for each device
-- ARGV    the watermark, the time of the last recovery, the longest grace, the latest time before the clock was stepped
--         back, the length of the prefix of the status keys. Then, if expiries.lua has read all the devices: when it
--         first did, and the latest time that it gave
-- Result  the outlook
--
-- A device whose key still runs moves to the key's expiry. One whose key is gone goes offline if the watermark has
-- passed that key's expiry and any grace has run out. Otherwise it lapses, and waits for a later call.

-- Children heard with their gateway lapse with it. This lets the gateway's verdict come first.
local GATEWAY_LEAD = 200

local watermark, recovery, grace = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local before_step, checked_at, latest_expiry = tonumber(ARGV[4]), tonumber(ARGV[6]), tonumber(ARGV[7])

-- Until when a device may still report, if it has not been seen since the last gap. After the clock was stepped back,
-- a time from before the gap can be later than the gap's end.
local function end_of_grace(seen, allowance)
  return seen <= math.max(recovery, before_step) and recovery + allowance or 0
end

-- Whether the watermark has passed the expiry of a key that is gone. Reports move a key but not its `deadline`, so in
-- general the key is only known to have expired by now. But after a report that came later than the look of
-- expiries.lua, the key would still exist, and so what that script saw was the key's last expiry.
local function is_heard_past_expiry(deadline, span)
  local is_expiry_known = checked_at and now < checked_at + span
  return now <= watermark or is_expiry_known and deadline < watermark and latest_expiry <= watermark
end

local function may_time_out(deadline, span, seen)
  return is_heard_past_expiry(deadline, span) and watermark >= end_of_grace(seen, math.min(span, grace))
end

local function lapse(d, entry)
  if d.rhythm and is_plain(d) and deadline_of(d) > now then
    -- refresh.lua has cut the key short, and the call to learn.lua that should follow has not come.
    return schedule(d)
  elseif is_plain(d) and not d.rhythm then
    d.seen = math.max(d.seen, math.min(entry, now) - d.span)
  end
  touch(d)
  d.due, d.verdict = math.min(entry, now), now + (d.via and GATEWAY_LEAD or 0)
end

-- Until when a device that has disconnected may still come back. It gets its timeout if the broker's restart
-- may have caused the disconnect, or if the birth after it may have been lost in a gap with no retained
-- message to show it. Otherwise it gets only its second, for a reconnect that a lost daemon has overwritten.
local function end_of_reconnect(d, allowance)
  local doubt, is_in_gap = connection_doubts(), d.linked <= recovery
  local from = d.via and 0 or math.max(
    d.seen <= doubt.restart and doubt.restart or 0,
    d.linked <= doubt.reconnect and doubt.reconnect or 0,
    is_in_gap and d.unqueued and recovery or 0
  )
  return math.max(from + allowance, is_in_gap and recovery + LAST_SECOND or 0)
end

local function judge(d)
  local _, reason = deadline_of(d)
  local allowance = math.min(d.span, grace, reason == 'lease' and rules_of(d.product).lease or grace)
  local grace_end = d.leaving and end_of_reconnect(d, allowance) or end_of_grace(d.seen, allowance)
  grace_end = grace_end + (d.via and GATEWAY_LEAD or 0)
  if watermark < grace_end then
    touch(d)
    d.due, d.verdict = grace_end, grace_end
  else
    go_offline(d, reason)
    conclude(d, reason)
  end
end

local names, running, strays, handled = names_in_keys(ARGV[5]), {}, {}, {}

-- `left` is the TTL of the device's key, and `entry` is its score among the deadlines.
local function examine(i, name, text, left, entry)
  local d = open(name, i, text)
  if not (d and d.reachable) then
    push(strays, name)
  elseif d.due then
    if (tonumber(redis.call('ZSCORE', LAPSED, name)) or 0) <= watermark then
      judge(d)
    end
  elseif left < 0 then
    lapse(d, entry or now)
    if d.due and not d.via and is_heard_past_expiry(d.due, d.span) then
      judge(d)
    end
  end
end

local entries, are_all_gone = redis.call('ZMSCORE', DEADLINES, unpack(names)), are_all_keys_gone()
local texts = redis.call('HMGET', RECORDS, unpack(names))
for i = 1, #names do
  local name, text, entry = names[i], texts[i], entries[i]
  if not handled[name] then
    handled[name] = true
    local left = are_all_gone and GONE or redis.call('PTTL', status_key(i))
    local has_expired = entry and text and left == GONE
    if entry and left >= 0 then
      push(running, number_or_blank(now + left), name)
    elseif not (has_expired and time_out_directly(name, text, entry, may_time_out)) then
      examine(i, name, text, left, tonumber(entry))
    end
  end
end

-- Going offline frees more memory than its event takes.
run_even_when_full(STATE)
call_with('ZREM', DEADLINES, strays)
call_with('ZREM', LAPSED, strays)
if #running > 0 then
  redis.call('ZADD', DEADLINES, 'XX', unpack(running))
end
return { commit(), outlook() }
