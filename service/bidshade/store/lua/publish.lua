-- Publish a round: its model, plan, click table and the learner's state, all at once and only once.
local state, release, models, notes, exploration = unpack(KEYS)
local header, plan, clicks, model, learner = unpack(ARGV, 2, 6)
local added_models = {unpack(ARGV, 7)}
local MODELS_KEPT, ROUNDS_KEPT = 20, 64

local last_round = tonumber(redis.call('HGET', state, 'round')) or 0
if args.round ~= last_round + 1 then return 0 end

redis.call('HSET', release, 'header', header, 'plan', plan, 'clicks', clicks, 'model', model)
if #learner > 0 then redis.call('HSET', release, 'learner', learner) end

for i, added in ipairs(args.added) do
  redis.call('HSET', models, added.version, added_models[i])
  redis.call('HSET', notes, added.version, added.note)
end
for _, field in ipairs(redis.call('HKEYS', models)) do
  local version = tonumber(field)
  local in_use = version == args.live_version or version == args.trained_version
  if version <= args.newest_version - MODELS_KEPT and not in_use then
    redis.call('HDEL', models, field)
    redis.call('HDEL', notes, field)
  end
end

redis.call('HDEL', exploration, args.round - ROUNDS_KEPT)
redis.call('HSET', state, 'round', args.round)
return 1
