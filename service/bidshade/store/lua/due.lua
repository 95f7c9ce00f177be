-- The batches that can be joined, oldest first. Seconds are taken whole, since a bid and its notices share one.
local events, due, parked = unpack(KEYS)
local batches, size = {}, 0

local function take(id, second, parked_entry)
  local holds, data = unpack(redis.call('XRANGE', events, id, id)[1][2])
  table.insert(batches, {id, second, holds, data, parked_entry or ''})
  size = size + #data + args.entry_bytes
end

-- Returns the last second that is complete.
local function take_closed_windows()
  local through
  while size < args.limit do
    local after = through and '(' .. through or '-inf'
    local second = redis.call('ZRANGEBYSCORE', due, after, args.closed_by, 'WITHSCORES', 'LIMIT', 0, 1)[2]
    if not second then return args.closed_by end
    through = tonumber(second)
    for _, id in ipairs(redis.call('ZRANGEBYSCORE', due, second, second)) do take(id, through) end
  end
  return through
end

-- Returns the first second that stays parked, if any does.
local function take_parked(kind, second, through)
  while second and second <= through and size < args.limit do
    for _, entry in ipairs(lane_entries(parked, kind, second, second, -1)) do
      local _, _, id = parse_lane_entry(entry)
      take(id, second, entry)
    end
    local following = lane_entries(parked, kind, second + 1, 2 ^ 32, 1)[1]
    second = following and select(2, parse_lane_entry(following))
  end
  return second
end

-- A parked bid's late notices come through `due`, so all of those are taken before any parked batch.
local complete = take_closed_windows()
local still_parked = {}
for kind, oldest in pairs(lane_heads(parked)) do
  local grace = args.graces[kind] or 0
  local first_left = take_parked(kind, oldest, args.closed_by - grace)
  if first_left then
    table.insert(still_parked, {kind, first_left})
    complete = math.min(complete, math.ceil(first_left + grace) - 1)
  end
end
return {math.floor(complete), batches, still_parked}
