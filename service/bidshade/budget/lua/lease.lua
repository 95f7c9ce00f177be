-- Free what is due, close one lease and fill another. Each step is optional, and safe to repeat.

if args.close then
  local id, used, deadline = unpack(args.close)
  local lease = read(leases, id)
  if lease and lease.open then
    lease.open = false
    release(lease, lease.granted - used)
    write(leases, id, lease)
    redis.call('ZADD', deadlines, deadline, id)
  end
end

-- Every notice received before args.settled is in the ledger, so silence until then is a loss.
for _, id in ipairs(redis.call('ZRANGEBYSCORE', deadlines, '-inf', args.settled, 'LIMIT', 0, 1000)) do
  release(read(leases, id), math.huge)
  redis.call('HDEL', leases, id)
  redis.call('ZREM', deadlines, id)
end
for _, win in ipairs(redis.call('ZRANGEBYSCORE', unbilled, '-inf', args.settled, 'LIMIT', 0, 5000)) do
  local day, amount = string.match(win, '(%d+):(%d+)$')
  add('spent', day, -tonumber(amount))
  count('wins', -1)
  count('refunded', tonumber(amount))
  redis.call('ZREM', unbilled, win)
end
for _, field in ipairs(redis.call('HKEYS', kept)) do
  local hold = read(kept, field)
  if (args.heard[hold.kind] or 0) > hold.since then
    release(hold, math.huge)
    redis.call('HDEL', kept, field)
  end
end

-- A Lua number has 53 bits, and a budget may need 63. Subtract whole units and nanos apart.
local function room(budget, suffix)
  local units, nanos = 0, 0
  local used = redis.call('HMGET', totals, 'spent' .. suffix, 'reserved' .. suffix)
  for i, text in ipairs({budget, used[1] or '0', used[2] or '0'}) do
    local sign = i == 1 and 1 or -1
    units = units + sign * (tonumber(string.sub(text, 1, -10)) or 0)
    nanos = nanos + sign * tonumber(string.sub(text, -9))
  end
  return math.max(0, units * 1e9 + nanos)
end

local granted, day = 0, args.day
if args.fill then
  local id, wanted, least, deadline, budget, daily_budget, now = unpack(args.fill)
  if redis.call('HSETNX', totals, 'started:' .. day, now) == 1 then
    for _, field in ipairs(redis.call('HKEYS', totals)) do
      -- No token lives long enough to be charged to a day this old.
      if (tonumber(string.match(field, ':(%d+)$')) or day) < day - 64 then redis.call('HDEL', totals, field) end
    end
  end
  local lease = read(leases, id) or {held = 0, granted = 0, day = day, open = true}
  local free = math.min(room(budget, ''), daily_budget and room(daily_budget, ':' .. day) or math.huge)
  -- Leave most of what is free to the other processes, down to the last bid.
  local more = math.min(wanted - lease.granted, free, math.max(least, math.floor(free / 4)))
  if lease.open and more > 0 then
    lease.held, lease.granted = lease.held + more, lease.granted + more
    add('reserved', day, more)
    write(leases, id, lease)
    redis.call('ZADD', deadlines, deadline, id)
  end
  granted = lease.granted
end

-- The part of `reserved` that no bid holds, as far as is known: the caller tells what its own leases have used.
local idle = 0
if args.used then
  local all = redis.call('HGETALL', leases)
  for i = 1, #all, 2 do
    local lease = cmsgpack.unpack(all[i + 1])
    if lease.open then idle = idle + math.min(lease.held, math.max(0, lease.granted - (args.used[all[i]] or 0))) end
  end
end

return {granted, idle, redis.call('HMGET', totals, 'spent', 'reserved', 'wins', 'late', 'refunded', 'spent:' .. day, 'started:' .. day)}
