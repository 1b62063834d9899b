-- Writes entries of the registry.
--
-- KEYS    the partition, then a status key for each entry
-- ARGV    how many more devices fit, then each entry as device, product, timeout, 1 if enabled,
--         gateway and details with tabs between them. A blank gateway keeps the one on record, and
--         '#' removes it. Details that have no schedule, attributes or aliases keep the stored
--         ones. A newline and a version may follow, and the entry is then skipped unless that is its
--         version
-- Result  {devices in the partition, how many were added, how many did not fit, the skipped devices
--         on lines, and if there was just one entry and it was written, the device's description}

local room, added, refused = tonumber(ARGV[1]), 0, 0

local ENTRY = '^([^\t]*)\t([^\t]*)\t([^\t]*)\t(%d)\t([^\t]*)\t([^\n]*)(\n?)(.*)$'

local entries, names = {}, {}
for i = 1, #ARGV - 1 do
  entries[i] = { string.match(ARGV[i + 1], ENTRY) }
  names[i] = entries[i][1]
end
load(names)
local stored_details = redis.call('HMGET', DETAILS, unpack(names))

local NO_SCHEDULE, NO_ATTRIBUTES, NO_ALIASES = '"schedule":null', '"attributes":{}', '"aliases":[]'

-- Splits the JSON of details into the members before the schedule, the schedule, the attributes and the
-- aliases. Quotes within a text are escaped, so the searches find only the members.
local function split(details)
  local aliases = string.find(details, '"aliases":[', 1, true) or #details
  local attributes = string.find(details, '"attributes":{', 1, true) or aliases
  -- An attribute may have this name too.
  local own_schedule = math.min(string.find(details, '"schedule":', 1, true) or attributes, attributes)
  local function members(from, before)
    local last = string.sub(details, before - 1, before - 1) == ',' and before - 2 or before - 1
    return from <= last and string.sub(details, from, last) or nil
  end
  return members(2, own_schedule), members(own_schedule, attributes), members(attributes, aliases),
    members(aliases, #details)
end

local function merge(details, stored)
  local rest, own_schedule, attributes, aliases = split(details)
  local _, stored_schedule, stored_attributes, stored_aliases = split(stored or '{}')
  local members = { rest }
  members[#members + 1] = own_schedule ~= NO_SCHEDULE and (own_schedule or stored_schedule) or nil
  members[#members + 1] = attributes ~= NO_ATTRIBUTES and (attributes or stored_attributes) or nil
  members[#members + 1] = aliases ~= NO_ALIASES and (aliases or stored_aliases) or nil
  return '{' .. table.concat(members, ',') .. '}'
end

local written, cleared, skipped, last_details = {}, {}, {}, nil
for i, entry in ipairs(entries) do
  local name, product, timeout, enabled, gateway, details, has_version, version = unpack(entry)
  local d, is_new = devices[name], not devices[name]
  if has_version ~= '' and version ~= entry_version(d, stored_details[i]) then
    push(skipped, name .. '\n')
  elseif is_new and added >= room then
    refused = refused + 1
  else
    if is_new then
      d, added = create(name, i, product), added + 1
    end
    details = merge(details, stored_details[i])
    last_details = details
    local new_details = details ~= (stored_details[i] or '{}')
    timeout, gateway = setting_of(timeout), gateway == '' and d.gateway or gateway == '#' and '' or gateway
    local disabled = enabled == '0'
    local toggled = not is_new and (d.disabled or false) ~= disabled
    if is_new or new_details or d.product ~= product or d.timeout ~= timeout or d.gateway ~= gateway or toggled then
      catch_up(d)
      touch(d)
      if d.gateway ~= gateway then
        -- What the old gateway said of the device's connection no longer holds.
        if d.via and not d.leaving then
          drop_link(d)
        end
        d.assigned, d.via = gateway ~= '', d.via and gateway ~= ''
      end
      d.product, d.timeout, d.gateway, d.disabled = product, timeout, gateway, disabled
      if d.reachable and not disabled then
        schedule(d)
      end
      -- An update has the reason 'disabled' when it disables or enables a device that is unreachable.
      -- No transition tells of that, and availability needs the time.
      emit(d, is_new and 'add' or 'update', toggled and not d.reachable and 'disabled' or 'registered', details)
      if d.reachable and disabled then
        go_offline(d, 'disabled')
        conclude(d, 'disabled')
      end
    end
    if new_details and details == '{}' then
      push(cleared, name)
    elseif new_details then
      push(written, name, details)
    end
  end
end

call_with('HSET', DETAILS, written)
local logged = commit()
call_with('HDEL', DETAILS, cleared)
local only = #entries == 1 and last_details and devices[names[1]]
local description = only and describe(only, last_details, encode(only)) or ''
return { logged, { redis.call('HLEN', RECORDS), added, refused, table.concat(skipped), description } }
