-- Format 1 kept the reservations of silent traffic in a hash of their own. Each becomes a closed lease, whose
-- wait starts now.
local function upgrade_from_format_1(kept)
  local holds = redis.call('HGETALL', kept)
  for i = 1, #holds, 2 do
    local id, hold = holds[i], cmsgpack.unpack(holds[i + 1])
    local lease = {held = hold.held, granted = hold.held, day = hold.day}
    wait_in_lane(id, lease, hold.kind, tonumber(redis.call('TIME')[1]))
    write_lease(id, lease)
    redis.call('HDEL', kept, id)
  end
end
