-- Write fields of a hash, and return what each holds afterwards.
-- A change with `expected` is made only if the field still holds that. An empty text stands for no field.
local hash = KEYS[1]
local holds = {}

for i, change in ipairs(args.changes) do
  local wanted = ARGV[1 + i]
  holds[i] = redis.call('HGET', hash, change.field) or ''
  if not change.expected_sha1 or change.expected_sha1 == redis.sha1hex(holds[i]) then
    if wanted == '' then redis.call('HDEL', hash, change.field) else redis.call('HSET', hash, change.field, wanted) end
    holds[i] = wanted
  end
end
return holds
