-- Notice when a kind of traffic yields no notices at all, and ration the probes that test it.
local traffic = KEYS[1]
local kinds, changed, permits = {}, {}, {}

local all = redis.call('HGETALL', traffic)
for i = 1, #all, 2 do kinds[all[i]] = cmsgpack.unpack(all[i + 1]) end
local function edit(name)
  kinds[name] = kinds[name] or {heard = 0, resumed = 0, expected = 0, day = 0, probe_spent = 0, next_probe = 0}
  changed[name] = true
  return kinds[name]
end

for name, notice in pairs(args.heard or {}) do
  local kind, at, only_probes = edit(name), unpack(notice)
  if kind.suspect then kind.resumed = args.now end
  -- If only probes win, the market is dearer than the model thinks. They go on, to vouch for the silence between.
  kind.probing = only_probes and (kind.silent or kind.probing) or nil
  kind.heard, kind.expected, kind.since, kind.suspect, kind.silent = math.max(at, kind.heard), 0, nil, nil, nil
end

for _, tally in ipairs(args.unanswered or {}) do
  local name, closes, expected, first, last = unpack(tally)
  local kind, source = edit(name), 'p' .. args.partition
  if first > kind.heard and closes > (kind[source] or 0) then -- A join may be done twice.
    kind[source] = closes
    kind.expected, kind.since = kind.expected + expected, math.min(first, kind.since or first)
    kind.suspect = kind.expected >= args.wins or nil
    kind.silent = kind.silent or (kind.suspect and last - kind.since >= args.seconds) or nil
  end
end

for name, probe in pairs(args.probes or {}) do
  local kind, day, cost, cap = edit(name), math.floor(args.now / 86400), unpack(probe)
  if kind.day ~= day then kind.day, kind.probe_spent = day, 0 end
  if args.now >= kind.next_probe and kind.probe_spent + cost <= cap then
    -- Once a second at first, then rarer, so that the day's money lasts.
    local pause = math.min(900, math.max(1, (args.now - (kind.since or args.now)) / 15))
    kind.probe_spent, kind.next_probe = kind.probe_spent + cost, args.now + pause
    permits[#permits + 1] = name
  end
end

for name in pairs(changed) do redis.call('HSET', traffic, name, cmsgpack.pack(kinds[name])) end
local reply = {}
for name, kind in pairs(kinds) do
  reply[#reply + 1] = {name, kind.heard, kind.resumed, kind.suspect or false, kind.silent or false, kind.probing or false}
end
return cmsgpack.pack({reply, permits})
