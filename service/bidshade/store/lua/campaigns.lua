-- Change campaigns: all of them, or none if anything differs from what the caller read. Returns 1 or 0.
-- An empty text stands for no entry. `args.file` is given only when the changes come from the configuration file.
local state, live, filed, shelved, applied_file, retired_pages, stamps = unpack(KEYS)

local function write(hash, id, text)
  if text == '' then
    redis.call('HDEL', hash, id)
  else
    redis.call('HSET', hash, id, text)
  end
end

local function is_as_read()
  if args.file and (redis.call('GET', applied_file) or '') ~= args.file.expected then
    return false
  end
  for _, change in ipairs(args.changes) do
    if (redis.call('HGET', live, change.id) or '') ~= change.expected then
      return false
    end
  end
  return true
end

if not is_as_read() then return 0 end

local now = tonumber(redis.call('TIME')[1])
for _, change in ipairs(args.changes) do
  write(live, change.id, change.live)
  write(shelved, change.id, change.shelved)
  if args.file then write(filed, change.id, change.filed) end
  raise_stamp(stamps, change.id, args.file)
  for _, page in ipairs(change.retired_pages) do
    redis.call('ZADD', retired_pages, now, page)
  end
end
if args.file then
  redis.call('SET', applied_file, args.file.record)
  raise_stamp(stamps, APPLIED_FILE, args.file)
end

redis.call('ZREMRANGEBYSCORE', retired_pages, '-inf', now - args.retired_page_seconds)
redis.call('ZREMRANGEBYRANK', retired_pages, 0, -args.max_retired_pages - 1)

-- Every bidding process polls this number, and loads the campaigns when it moves.
redis.call('HINCRBY', state, 'campaigns', 1)
return 1
