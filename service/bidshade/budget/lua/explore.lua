-- Take a process's report on one round's exploration, and return its grant.
local round_budgets, state, process = unpack(KEYS)

local function read(hash, field, default)
  local packed = redis.call('HGET', hash, field)
  return unpack(packed and cmsgpack.unpack(packed) or default)
end

-- A process reports running totals, so that a report may be lost, or arrive twice or late.
local last_number, last_round, last_earned, last_spent = read(process, 'explored', {0})
if args.number <= last_number then return 0 end
if last_round ~= args.round then last_earned, last_spent = 0, 0 end
redis.call('HSET', process, 'explored', cmsgpack.pack({args.number, args.round, args.earned, args.spent}))

local budget, leased, spent = read(round_budgets, args.round, {0, 0, 0})
local newly_spent = args.spent - last_spent
local growth = args.earned - last_earned
if args.fixed_budget then growth = args.fixed_budget - budget end
budget = budget + growth

-- A lease that is given back is a negative grant.
local grant = math.min(args.wanted, math.max(0, budget - leased))
redis.call('HSET', round_budgets, args.round, cmsgpack.pack({budget, leased + grant, spent + newly_spent}))
redis.call('HINCRBYFLOAT', state, 'exploration_budget', growth)
redis.call('HINCRBYFLOAT', state, 'exploration_spent', newly_spent)
return grant
