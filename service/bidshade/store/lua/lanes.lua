-- A lane index is a sorted set of entries `LANE SECOND ID`. All have the score 0, so they sort by lane and then by time.
-- It lets each kind of traffic wait for its own time, with one key for all kinds.

local function lane_entry(lane, second, id)
  return string.format('%s %010d %s', lane, second, id)
end

local function parse_lane_entry(entry)
  local lane, second, id = string.match(entry, '^(%S*) (%d+) (%S+)$')
  return lane, tonumber(second), id
end

-- The earliest second in each lane.
local function lane_heads(index)
  local heads, after = {}, '-'
  while true do
    local entry = redis.call('ZRANGEBYLEX', index, after, '+', 'LIMIT', 0, 1)[1]
    if not entry then return heads end
    local lane, second = parse_lane_entry(entry)
    heads[lane] = second
    after = '(' .. lane .. '!' -- This sorts just after the space.
  end
end

-- A lane's entries from one second through another, oldest first.
local function lane_entries(index, lane, from, through, limit)
  local first = '[' .. lane_entry(lane, from, '')
  local beyond = '(' .. lane_entry(lane, math.floor(math.max(0, through)) + 1, '')
  return redis.call('ZRANGEBYLEX', index, first, beyond, 'LIMIT', 0, limit)
end
