-- Replace joined batches with their training batch. Of two workers that joined the same ones, only the first succeeds.
local events, due, totals, training, committed = unpack(KEYS)
local training_batch = ARGV[2]

for _, id in ipairs(args.ids) do
  if not redis.call('ZSCORE', due, id) then return 0 end
end

for _, id in ipairs(args.ids) do
  redis.call('ZREM', due, id)
  redis.call('XDEL', events, id)
end
redis.call('HINCRBY', totals, 'backlog_bytes', -args.size)
for field, amount in pairs(args.totals) do
  redis.call('HINCRBYFLOAT', totals, field, amount)
end
redis.call('XADD', training, 'MAXLEN', args.training_batches_kept, '*', 'batch', training_batch)
if args.staged_name then redis.call('SADD', committed, args.staged_name) end
return 1
