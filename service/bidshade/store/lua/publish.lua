-- Publish a round: its models, plan, click table and the learner's state, all at once and only once.
-- The keys of the links that `args` names follow these.
local state, release, notes, links, damaged_links, models_of_format_1, exploration = unpack(KEYS, 1, 7)
local header, plan, clicks, state_chain = unpack(ARGV, 2, 5)
local ROUNDS_KEPT = 64

local function can_publish()
  local last_round = tonumber(redis.call('HGET', state, 'round')) or 0
  if args.round ~= last_round + 1 then return false end
  for _, link in ipairs(args.uploaded) do
    if redis.call('LLEN', link.key) ~= link.chunks then return false end
  end
  return true
end

if not can_publish() then
  for _, link in ipairs(args.uploaded) do
    -- This may be a repeat of the call that published it.
    if redis.call('SISMEMBER', links, link.key) == 0 then redis.call('UNLINK', link.key) end
  end
  return 0
end

for _, link in ipairs(args.uploaded) do
  redis.call('PERSIST', link.key)
  redis.call('SADD', links, link.key)
end
for _, key in ipairs(args.unused_keys) do
  redis.call('UNLINK', key)
  redis.call('SREM', links, key)
end
redis.call('SINTERSTORE', damaged_links, damaged_links, links)

for version, note in pairs(args.new_notes) do
  redis.call('HSET', notes, version, note)
end
for _, version in ipairs(redis.call('HKEYS', notes)) do
  if not args.kept_versions[version] then redis.call('HDEL', notes, version) end
end

-- Format 1 kept whole models and the whole state in these.
redis.call('UNLINK', models_of_format_1)
redis.call('HDEL', release, 'model', 'learner')

redis.call('HSET', release, 'header', header, 'plan', plan, 'clicks', clicks, 'state', state_chain)
redis.call('HDEL', exploration, args.round - ROUNDS_KEPT)
redis.call('HSET', state, 'round', args.round)
return 1
