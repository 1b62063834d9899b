-- Finds the timeout that applies to a device, from its own setting, its product's and the default. Reads only.
--
-- A setting is a number of ms, or 'auto' and then the parts that were given, as in 'auto,min=9000ms,sensitivity=low'.

-- What holds where the settings say nothing. The bounds must equal those of `AutoTimeout` in model/timeout.rs.
local AUTO_MIN, AUTO_MAX, AUTO_INITIAL = 1000, 30 * 86400000, 120000
-- While the watermark is older than this, reports are late or lost, and their gaps say nothing about the devices.
local STALE_WATERMARK = 2000

local default_timeout, default_lease, flap_count, flap_window = string.match(defaults, '^(%S+) (%d+) (%d+) (%d+)$')
default_timeout, default_lease = setting_of(default_timeout), tonumber(default_lease)
flap_count, flap_window = tonumber(flap_count), tonumber(flap_window)

local products = {}
local function rules_of(product)
  if not products[product] then
    local stored = redis.call('HGET', STATE, 'product:' .. product) or '0   '
    local timeout, lease, require_reports, scheduled = string.match(stored, '^%d+ (%S*) (%d*) (%d?)(s?)$')
    products[product] = {
      timeout = setting_of(timeout), lease = tonumber(lease) or default_lease, require_reports = require_reports == '1',
      has_schedule = scheduled == 's',
    }
  end
  return products[product]
end

-- The fixed timeout that a setting gives, or that it names for the time before anything is learned.
local function fixed_part(setting)
  return tonumber(setting) or setting and tonumber(string.match(setting, 'initial=(%d+)'))
end

-- The rule for learning under an automatic `setting`: the bounds, the sensitivity, and the fallback with its source.
local function new_auto_rule(setting, product, own)
  local typical = tonumber(redis.call('HGET', STATE, 'typical:' .. product))
  local of_device, of_product = fixed_part(own), fixed_part(rules_of(product).timeout)
  return {
    setting = setting,
    min = tonumber(string.match(setting, 'min=(%d+)')) or AUTO_MIN,
    max = tonumber(string.match(setting, 'max=(%d+)')) or AUTO_MAX,
    sensitivity = SENSITIVITIES[string.match(setting, 'sensitivity=(%l+)') or 'normal'],
    fallback = typical or of_device or of_product or fixed_part(default_timeout) or AUTO_INITIAL,
    source = typical and 'peers' or of_device and 'device' or of_product and 'product' or 'default',
  }
end

local function setting_in_force(product, own)
  return own or rules_of(product).timeout or default_timeout
end

-- The rule for learning the timeout of a device with this product and own setting, or nil if its timeout is fixed.
local auto_rules = {}
local function auto_rule_of(product, own)
  local setting = setting_in_force(product, own)
  if type(setting) == 'string' then
    local name = product .. '\t' .. (own or '')
    auto_rules[name] = auto_rules[name] or new_auto_rule(setting, product, own)
    return auto_rules[name]
  end
end

-- The timeout, and its source: 'device', 'product', 'default', 'learned', or 'peers' for what the other devices of
-- its product have shown.
local function timeout_of(d)
  local setting = setting_in_force(d.product, d.timeout)
  if type(setting) == 'number' then
    return setting, d.timeout and 'device' or rules_of(d.product).timeout and 'product' or 'default'
  end
  local rule = auto_rule_of(d.product, d.timeout)
  local timeout, is_own = learned_timeout(d.rhythm or new_rhythm(), rule, rule.fallback)
  return timeout, is_own and 'learned' or rule.source
end

-- Notes a report in the rhythm `r`. The gap before it is learned only if it began after `since`.
local function note_report(r, rule, since, has_schedule)
  local gap = now - r.last
  if gap >= SHORTEST_GAP and r.last > since then
    learn(r, gap, rule.fallback, has_schedule)
  end
  if gap >= SHORTEST_GAP or gap < 0 then
    r.last = now
  end
end

-- Since when no report can have been missed, given the fleet's watermark and the end of its last gap.
local function watched_since(watermark, recovery)
  return now - tonumber(watermark) > STALE_WATERMARK and now or tonumber(recovery)
end

