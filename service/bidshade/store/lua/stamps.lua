-- Stamps for the items that store/edits.py describes. Of two versions of an item, the one with the higher stamp holds.
local PAUSE, APPLIED_FILE = '!pause', '!file'

local function stamp_of(stamps, item)
  return tonumber(redis.call('HGET', stamps, item)) or 0
end

local function set_stamp(stamps, item, stamp)
  redis.call('HSET', stamps, item, string.format('%.0f', stamp))
end

-- An operator's edit is stamped with the time. A change from the file only counts up, so that a new host which applies
-- the file to an empty or older Redis cannot outrank the edits that this Redis has lost.
local function raise_stamp(stamps, item, is_from_file)
  local time = redis.call('TIME')
  local milliseconds = time[1] * 1000 + math.floor(time[2] / 1000)
  set_stamp(stamps, item, math.max(stamp_of(stamps, item) + 1, is_from_file and 0 or milliseconds))
end
