-- This comes before each script.

local function arrival(entry)
  return (struct.unpack('>I8', entry))
end

-- keepLater stores an entry for life milliseconds, unless its key has a later one.
local function keepLater(key, entry, life)
  if not redis.call('SET', key, entry, 'PX', life, 'NX')
      and arrival(redis.call('GET', key)) <= arrival(entry) then
    redis.call('SET', key, entry, 'PX', life)
  end
end

