-- Set the global pause; or stamp, read or restore what operators have set. An empty text stands for no entry.
local state, live, filed, shelved, applied_file, stamps = unpack(KEYS)

-- Above any count of changes from the file, and below any time.
local FIRST_RELEASE_STAMP = 1e9

local function get(hash, field)
  return redis.call('HGET', hash, field) or ''
end

local function put(hash, field, text)
  if text == '' then redis.call('HDEL', hash, field) else redis.call('HSET', hash, field, text) end
end

local function read(item)
  local stamp = stamp_of(stamps, item)
  if item == PAUSE then return {stamp, get(state, 'paused')} end
  if item == APPLIED_FILE then return {stamp, redis.call('GET', applied_file) or ''} end
  return {stamp, get(live, item), get(filed, item), get(shelved, item)}
end

local function write(item, edit)
  set_stamp(stamps, item, edit.stamp)
  if item == PAUSE then return put(state, 'paused', edit.live) end
  if item == APPLIED_FILE then return redis.call('SET', applied_file, edit.live) end
  put(live, item, edit.live)
  put(filed, item, edit.filed)
  put(shelved, item, edit.shelved)
  redis.call('HINCRBY', state, 'campaigns', 1)
end

local function stamp_if_unstamped(item)
  if stamp_of(stamps, item) == 0 then set_stamp(stamps, item, FIRST_RELEASE_STAMP) end
end

if args.paused then
  put(state, 'paused', args.paused)
  raise_stamp(stamps, PAUSE)
end

if args.stamp_unstamped then
  for _, hash in ipairs({live, filed, shelved}) do
    for _, id in ipairs(redis.call('HKEYS', hash)) do stamp_if_unstamped(id) end
  end
  if get(state, 'paused') ~= '' then stamp_if_unstamped(PAUSE) end
end

local reply = {}
for _, item in ipairs(args.read or {}) do
  table.insert(reply, read(item))
end
for item, edit in pairs(args.restore or {}) do
  if edit.stamp > stamp_of(stamps, item) then
    write(item, edit)
    table.insert(reply, item)
  end
end
return reply
