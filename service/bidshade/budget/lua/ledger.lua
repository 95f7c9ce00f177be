-- Shared by the ledger's scripts. Amounts are nanos.
-- `totals` holds spent and reserved, overall and by day. `leases` holds what each lease still reserves.
local totals, leases, deadlines, kept, unbilled = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]

local function count(field, amount)
  if amount ~= 0 then redis.call('HINCRBY', totals, field, string.format('%.0f', amount)) end
end

local function add(field, day, amount)
  count(field, amount)
  count(field .. ':' .. day, amount)
end

local function read(hash, field)
  local packed = redis.call('HGET', hash, field)
  return packed and cmsgpack.unpack(packed)
end

local function write(hash, field, value)
  redis.call('HSET', hash, field, cmsgpack.pack(value))
end

local function release(lease, amount)
  amount = math.min(amount, lease.held)
  lease.held = lease.held - amount
  add('reserved', lease.day, -amount)
  return amount
end
