-- Replace joined batches with what came of them. Of two workers that joined the same ones, only the first succeeds.
local events, due, parked, totals, training, committed = unpack(KEYS)
local training_batch = ARGV[2]

local function index_of(batch)
  if batch.parked_entry == '' then return due, batch.id end
  return parked, batch.parked_entry
end

for _, batch in ipairs(args.taken) do
  if not redis.call('ZSCORE', index_of(batch)) then return 0 end
end

for _, batch in ipairs(args.taken) do
  redis.call('ZREM', index_of(batch))
  redis.call('XDEL', events, batch.id)
end
for i, batch in ipairs(args.to_park) do
  local id = redis.call('XADD', events, '*', batch.holds, ARGV[2 + i])
  redis.call('ZADD', parked, 0, lane_entry(batch.kind, batch.closes, id))
end
redis.call('HINCRBY', totals, 'backlog_bytes', args.growth_bytes)
for field, amount in pairs(args.totals) do
  redis.call('HINCRBYFLOAT', totals, field, amount)
end
if #training_batch > 0 then
  redis.call('XADD', training, 'MAXLEN', args.training_batches_kept, '*', 'batch', training_batch)
end
if args.staged_name then redis.call('SADD', committed, args.staged_name) end
return 1
