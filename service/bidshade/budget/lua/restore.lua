-- Write a campaign's restored totals and shares, unless the ledger has changed since it was read. Returns 1 or 0.
local HOLD = 'restored' -- The name of a closed lease, which stands for all the leases that were lost.

if (tonumber(redis.call('HGET', totals, 'revision')) or 0) ~= args.expected_revision then return 0 end

for field, text in pairs(args.totals) do redis.call('HSET', totals, field, text) end
for i, writer in ipairs(args.writers) do redis.call('HSET', shares, writer, ARGV[1 + i]) end

-- The journal no longer tells whether these wins were billed or refunded. The restored totals have what came of them.
for _, win in ipairs(redis.call('ZRANGEBYSCORE', unbilled, '-inf', args.now)) do
  local forget_at = tonumber(string.match(win, '^%S+ %d+ (%d+) '))
  if forget_at and forget_at < args.now then redis.call('ZREM', unbilled, win) end
end

local hold = read_lease(HOLD) or {held = 0, granted = 0, day = args.hold.day}
if args.hold.nanos > hold.held then
  add('reserved', hold.day, args.hold.nanos - hold.held)
  hold.held = args.hold.nanos
  -- The same entry twice would be counted twice, and end once.
  if not redis.call('ZSCORE', waiting, lane_entry(ANY_KIND, args.hold.ends, HOLD)) then
    wait_in_lane(HOLD, hold, ANY_KIND, args.hold.ends)
  end
  write_lease(HOLD, hold)
end
return 1
