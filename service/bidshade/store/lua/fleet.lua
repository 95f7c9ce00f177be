-- Take one process's heartbeat, and work out the fleet's watermarks. store/fleet.py describes both.
local state, bidders, workers, joined, gaps, process = unpack(KEYS)
local now = args.now

local BIDDER_TIMEOUT = 60 -- The fleet stops waiting for a bidder that has been quiet this long.
local WORKER_TIMEOUT = 6
local JOIN_PATIENCE = 120 -- Reservations wait this long for a worker that is behind.
local BEAT_TOLERANCE = 3 -- A longer time between two heartbeats is an outage.
local GAPS_KEPT = 1000
local WEEK = 7 * 86400

-- Fields of `state`.
local LAST_BEAT, REDIS_BACK, LAST_LISTENED, STORED_THROUGH = 'reached', 'resumed', 'listened', 'closed'

local function number(field)
  return tonumber(redis.call('HGET', state, field)) or 0
end

local function raise(field, value)
  if value > number(field) then redis.call('HSET', state, field, value) end
end

local function parse_gap(span)
  local from, to = string.match(span, '(.+):(.+)')
  return tonumber(from), tonumber(to)
end

-- A gap that touches later ones is merged with them.
local function add_notice_gap(from, to)
  for _, span in ipairs(redis.call('ZRANGEBYSCORE', gaps, from - 1, '+inf')) do
    local its_from, its_to = parse_gap(span)
    from = math.min(from, its_from)
    to = math.max(to, its_to)
    redis.call('ZREM', gaps, span)
  end
  from, to = math.min(from, now), math.min(to, now + 1)
  redis.call('ZADD', gaps, to, from .. ':' .. to)
  redis.call('ZREMRANGEBYRANK', gaps, 0, -GAPS_KEPT - 1)
end

-- A process whose clock was ahead has left times that have not come yet. Waiting for them would freeze the fleet.
local function forget_the_future()
  for _, field in ipairs({LAST_BEAT, REDIS_BACK, LAST_LISTENED, STORED_THROUGH}) do
    if number(field) > now then redis.call('HSET', state, field, now) end
  end
  if redis.call('ZCOUNT', gaps, now + 1, '+inf') > 0 then add_notice_gap(now, now) end
  for _, name in ipairs(redis.call('ZRANGEBYSCORE', workers, now, '+inf')) do
    redis.call('ZADD', workers, now, name)
  end
  local reports = redis.call('HGETALL', bidders)
  for i = 1, #reports, 2 do
    local stored_through, last_seen = unpack(cmsgpack.unpack(reports[i + 1]))
    redis.call('HSET', bidders, reports[i], cmsgpack.pack({math.min(stored_through, now), math.min(last_seen, now)}))
  end
end

if number(LAST_BEAT) > now + BIDDER_TIMEOUT then forget_the_future() end

-- Nobody could report while Redis was away, so that time does not count against them.
if now - number(LAST_BEAT) > BEAT_TOLERANCE then raise(REDIS_BACK, now) end
raise(LAST_BEAT, now)
raise('partitions', args.partitions)
redis.call('HSETNX', state, 'started', now)
local redis_back = number(REDIS_BACK)
local redis_just_back = now - redis_back <= BEAT_TOLERANCE
local stored_before = tonumber(redis.call('HGET', state, STORED_THROUGH)) or now

local function count_lost_records(total)
  local newly_lost = total - (tonumber(redis.call('HGET', process, 'lost')) or 0)
  if newly_lost > 0 then
    redis.call('HINCRBY', state, 'lost_records', string.format('%.0f', newly_lost))
    redis.call('HSET', process, 'lost', total)
  end
end

-- It may have died with notices in hand.
local function note_killed(bidder)
  local stored_through, last_seen = number(LAST_LISTENED), 0
  local known = redis.call('HGET', bidders, bidder.name)
  if known then stored_through, last_seen = unpack(cmsgpack.unpack(known)) end
  if stored_through > 0 then
    local outlived_its_last_beat = redis_back > last_seen
    add_notice_gap(stored_through, outlived_its_last_beat and now or last_seen + 1)
  end
end

local function note_listening(bidder)
  local last_listened = number(LAST_LISTENED)
  local tolerance = redis.call('HLEN', bidders) > 0 and BEAT_TOLERANCE or 0
  if last_listened > 0 and bidder.listening_since > last_listened + tolerance then
    add_notice_gap(last_listened, bidder.listening_since)
  end
  if bidder.stored_through < stored_before - BEAT_TOLERANCE then
    -- The fleet had stopped waiting for it.
    add_notice_gap(bidder.stored_through, now)
  end
  if bidder.notice_gap then add_notice_gap(unpack(bidder.notice_gap)) end
  raise(LAST_LISTENED, now)
  redis.call('HSET', bidders, bidder.name, cmsgpack.pack({bidder.stored_through, now}))
end

-- A report can arrive after its sender is gone.
local bidder = args.bidder
if bidder and redis.call('HEXISTS', process, 'gone') == 0 then
  count_lost_records(bidder.lost_records)
  if bidder.killed then note_killed(bidder) else note_listening(bidder) end
  if bidder.killed or bidder.leaving then
    redis.call('HDEL', bidders, bidder.name)
    redis.call('HSET', process, 'gone', 1)
  end
  redis.call('EXPIRE', process, WEEK)
end

local worker = args.worker
if worker and worker.leaving then
  redis.call('ZREM', workers, worker.name)
elseif worker then
  redis.call('ZADD', workers, now, worker.name)
  for partition, second in pairs(worker.joined_through) do
    redis.call('HSET', joined, partition, second)
  end
end
if not redis_just_back then
  redis.call('ZREMRANGEBYSCORE', workers, '-inf', now - WORKER_TIMEOUT)
end

local stored_through, live_bidders = now, 0
if redis_just_back then
  -- A process that started while Redis was away gets a moment to announce its spool.
  stored_through = math.min(now, stored_before)
end
local reports = redis.call('HGETALL', bidders)
for i = 1, #reports, 2 do
  local its_stored_through, last_seen = unpack(cmsgpack.unpack(reports[i + 1]))
  if now - math.max(last_seen, redis_back) > BIDDER_TIMEOUT then
    redis.call('HDEL', bidders, reports[i])
    add_notice_gap(its_stored_through, now)
  else
    stored_through = math.min(stored_through, its_stored_through)
    live_bidders = live_bidders + 1
  end
end
redis.call('HSET', state, STORED_THROUGH, stored_through)

local joined_through = stored_through
for _, second in ipairs(redis.call('HVALS', joined)) do
  joined_through = math.min(joined_through, tonumber(second))
end

-- Reservations also wait for a live worker, which estimates how many notices were lost.
local live_workers = redis.call('ZRANGE', workers, 0, -1)
local releasable_through = stored_through
if #live_workers > 0 then
  releasable_through = math.min(stored_through, math.max(joined_through, now - JOIN_PATIENCE))
end

local last_gap = redis.call('ZRANGE', gaps, -1, -1)[1] or '0:0'

return cmsgpack.pack({
  stored_through = stored_through,
  joined_through = joined_through,
  releasable_through = releasable_through,
  bidders = live_bidders,
  workers = live_workers,
  last_listened = number(LAST_LISTENED),
  partitions = number('partitions'),
  round = number('round'),
  campaigns_version = number('campaigns'),
  backoffs_version = number('backoffs'),
  paused = number('paused') == 1,
  last_gap = {parse_gap(last_gap)},
  redis_time = tonumber(redis.call('TIME')[1]),
})
