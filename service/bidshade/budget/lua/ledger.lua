-- Shared by the ledger's scripts. Amounts are nanos, and all keys are one campaign's.
local totals = KEYS[1] -- Spent, reserved and unseen, overall and by day.
local leases = KEYS[2] -- What each lease still holds, in all and for each kind of traffic.
local deadlines = KEYS[3] -- The open leases, by when they are taken back if their process has died.
local waiting = KEYS[4] -- A lane index of the closed leases, by kind of traffic and their last window.
local unbilled = KEYS[5] -- Wins that await their bill, by when to look at them.
local shares = KEYS[6] -- What each writer has added to the totals.

local ANY_KIND = '*' -- The lane of a lease whose bids are not known.

local function whole(amount)
  return string.format('%.0f', amount)
end

local changes = {} -- What this call has added to the totals, reservations apart.

local function count(field, amount)
  if amount == 0 then return end
  if not string.find(field, '^reserved') then
    if args.marks_only then return end
    changes[field] = (changes[field] or 0) + amount
  end
  redis.call('HINCRBY', totals, field, whole(amount))
end

local function add(field, day, amount)
  count(field, amount)
  count(field .. ':' .. day, amount)
end

local function read_lease(id)
  local packed = redis.call('HGET', leases, id)
  return packed and cmsgpack.unpack(packed)
end

local function write_lease(id, lease)
  redis.call('HSET', leases, id, cmsgpack.pack(lease))
end

-- `held` is negative while the lease is open, because only its process knows what its bids have used.
local function share_of(lease, kind)
  lease.kinds = lease.kinds or {}
  lease.kinds[kind] = lease.kinds[kind] or {held = 0, charged = 0}
  return lease.kinds[kind]
end

local function release(lease, amount)
  amount = math.max(0, math.min(amount, lease.held))
  lease.held = lease.held - amount
  add('reserved', lease.day, -amount)
end

local function wait_in_lane(id, lease, kind, closes)
  lease.lanes = (lease.lanes or 0) + 1
  redis.call('ZADD', waiting, 0, lane_entry(kind, closes, id))
end
