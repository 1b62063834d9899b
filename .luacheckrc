-- Settings of luacheck for the Redis scripts. It checks every script except those listed at the end.

std = 'lua51'
max_line_length = 120
include_files = { 'src/**/*.lua' }

-- A script is sent to Redis behind the text of its libraries, so their top-level names look like globals here.
read_globals = {
  'redis', 'cjson', 'cmsgpack', 'struct', 'KEYS', 'ARGV',
  -- redis/lua
  'now', 'micros', 'run_even_when_full', 'perform_steps',
  -- engine/store/lua/lib
  'head', 'STATE', 'RECORDS', 'FLEET', 'members', 'start_retime', 'LAST_SECOND', 'NAMELESS_BIRTH', 'timeout_of',
  'deadline_of', 'doubted_at', 'connection_doubts', 'catch_up', 'devices', 'load', 'create', 'touch', 'emit',
  'conclude', 'transition', 'schedule', 'drop_link', 'go_offline', 'push', 'commit', 'DETAILS', 'SETTLING',
  'encode', 'number_or_blank', 'call_with', 'entry_version', 'describe', 'defaults',
  'setting_of', 'encode_setting', 'rules_of', 'auto_rule_of', 'note_report', 'watched_since', 'RHYTHM_SIZE',
  'has_rhythm', 'pack_rhythm', 'unpack_rhythm', 'status_key', 'DEADLINES', 'LAPSED', 'names_in_keys', 'open',
  'records', 'deadlines', 'flips_after', 'setting_in_force', 'bring_online_directly', 'time_out_directly', 'byte',
  'GONE', 'FIRST_STATUS_KEY', 'decode', 'is_plain', 'are_all_keys_gone', 'outlook',
  -- model/learner.lua
  'SHORTEST_GAP', 'SENSITIVITIES', 'new_rhythm', 'learn', 'learned_timeout', 'summarize',
  -- features/batches/lua/lib
  'STATS', 'expires',
  -- notify/lua/lib
  'DELIVERIES', 'PLACES', 'QUEUES', 'WAITING', 'DUE', 'TROUBLES', 'queue_limit', 'is_repeat', 'range', 'park',
  'PACES', 'trim_parked', 'BUNDLES', 'is_bundle', 'unbundle', 'bundled', 'enqueue', 'queue_of', 'drop_repeat',
}
files['src/engine/store/lua/lib/entry.lua'] = { ignore = { '211/entry_version', '211/describe' } }
files['src/engine/store/lua/lib/rhythm.lua'] = { ignore = { '211/LEARNING', '211/.*_rhythm' } }
files['src/engine/store/lua/lib/timeouts.lua'] = {
  ignore = { '211/timeout_of', '211/note_report', '211/watched_since', '311/flap_.*' },
}
files['src/engine/store/lua/lib/shortcuts.lua'] = {
  globals = { 'events', 'stopped', 'records', 'deadlines' }, ignore = { '211/.*_directly' },
}
files['src/engine/store/lua/inspect.lua'] = { globals = { 'RECORDS', 'DETAILS', 'DEADLINES' } }
files['src/model/learner.lua'] = { ignore = { '211/SHORTEST_GAP', '211/new_rhythm', '211/learn.*', '211/summarize' } }
files['src/engine/store/lua/remove.lua'] = { globals = { 'devices' } }
files['src/redis/lua/unit_of_work.lua'] = { ignore = { '211/perform_steps' } }

-- These are older than the check. Remove a script from here when you rewrite it.
local unchecked = {
  ['src/engine/store/lua'] = 'activity adopt beat claim evict format join latest lease leave ' ..
    'prepare read refresh settle stale trim',
  ['src/engine/store/lua/lib'] = 'changes members outlook partition record rules timing',
  ['src/features/alarms/lua'] = 'due forget group open',
  ['src/features/availability/lua'] = 'sample',
  ['src/features/batches/lua'] = 'discard load move results',
  ['src/features/batches/lua/lib'] = 'batch',
  ['src/features/history/lua'] = 'forget push timeline_extend timeline_forget',
  ['src/features/ota/lua'] = 'counters',
  ['src/notify/lua'] = 'claim expire inspect revise turn',
  ['src/notify/lua/lib'] = 'outbox',
  ['src/redis/lua'] = 'clock confirm newest',
  ['src/tools/doctor/lua'] = 'trial',
}
exclude_files = {}
for folder, names in pairs(unchecked) do
  for name in names:gmatch('%S+') do
    exclude_files[#exclude_files + 1] = folder .. '/' .. name .. '.lua'
  end
end
