-- The caller's share of the ledger, which budget/shares.py describes. `args.claim` is what the caller remembers.
local SHARE_DAYS = 3 -- Only the budget day needs restoring, and a change of time zone can move it.

local packed_share = args.claim and redis.call('HGET', shares, args.claim.writer) or ''
local own_share = {revision = 0, sums = {spent = 0}, forget_at = 0}
if packed_share ~= '' then own_share = cmsgpack.unpack(packed_share) end

local must_remember = false -- Set it for a change that moves no spend, and still must not be lost.

local function is_older_than_claimed()
  local revision = tonumber(redis.call('HGET', totals, 'revision')) or 0
  return own_share.revision < args.claim.share_revision or revision < args.claim.ledger_revision
end

local function day_of(field)
  return tonumber(string.match(field, ':(%d+)$'))
end

local function drop_old_days(sums)
  local newest = 0
  for field in pairs(sums) do newest = math.max(newest, day_of(field) or 0) end
  for field in pairs(sums) do
    if (day_of(field) or newest) <= newest - SHARE_DAYS then sums[field] = nil end
  end
end

-- Add what this call has changed, and return the share for the caller to remember.
local function revise_share()
  if not (must_remember or next(changes)) then return packed_share end
  local has_new_field = false
  for field, amount in pairs(changes) do
    has_new_field = has_new_field or not own_share.sums[field]
    own_share.sums[field] = (own_share.sums[field] or 0) + amount
  end
  if has_new_field then drop_old_days(own_share.sums) end

  own_share.revision = own_share.revision + 1
  own_share.ledger_revision = redis.call('HINCRBY', totals, 'revision', 1)
  local reserved, day = unpack(redis.call('HMGET', totals, 'reserved', 'day'))
  own_share.reserved = tonumber(reserved) or 0
  own_share.day = tonumber(day) or 0
  own_share.wait_seconds = args.claim.wait_seconds
  local packed = cmsgpack.pack(own_share)
  redis.call('HSET', shares, args.claim.writer, packed)
  return packed
end

if args.claim and is_older_than_claimed() then return false end
