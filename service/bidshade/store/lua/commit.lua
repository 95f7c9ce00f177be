-- Replace joined batches with what came of them. Of two workers that joined the same ones, only the first succeeds.
local events, due, parked, totals, committed, training = unpack(KEYS)
local training_batch = ARGV[2]

local function index_of(batch)
  if batch.parked_entry == '' then return due, batch.id end
  return parked, batch.parked_entry
end

local function milliseconds_of(id)
  return tonumber(string.match(id, '%d+'))
end

local function add_training_batch()
  local labels_before = redis.call('HINCRBY', totals, 'training_labels', args.training_labels) - args.training_labels
  local id = redis.call('XADD', training, '*', 'batch', training_batch, 'labels_before', labels_before)
  -- Dropping two for each one added shrinks the stream, and keeps this call short.
  for _ = 1, 2 do
    if redis.call('XLEN', training) <= args.training_batches_kept then return end
    local oldest = redis.call('XRANGE', training, '-', '+', 'COUNT', 1)[1][1]
    if milliseconds_of(id) - milliseconds_of(oldest) < 1000 * args.training_seconds_kept then return end
    redis.call('XDEL', training, oldest)
  end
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
if #training_batch > 0 then add_training_batch() end
if args.staged_name then redis.call('SADD', committed, args.staged_name) end
return 1
