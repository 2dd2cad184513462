-- Updates and reads one topic's cache, provided that Redis has run every
-- earlier call and no other. Each call replaces the token that proves it, so a
-- flush, a restart from an older file or a failover is noticed by the next.
--
-- KEYS   the head, the entries to write, the entries to read
-- ARGV   the expected token, the next token, the head's life in milliseconds,
--        the number of writes, a value and a life for each write, and then a
--        name and a value for each field to set in the head
-- Reply  nil if the token is another; else a value, or '', for each read

local head, writes = KEYS[1], tonumber(ARGV[4])
if (redis.call('HGET', head, 'token') or '') ~= ARGV[1] then
  return false
end

-- Redis refuses only a script's first write for lack of memory, so from here on
-- the call runs whole.
redis.call('HSET', head, 'token', ARGV[2])
redis.call('PEXPIRE', head, ARGV[3])

local function arrival(entry)
  return (struct.unpack('>I8', entry))
end

for i = 1, writes do
  local key, entry, life = KEYS[1 + i], ARGV[3 + 2 * i], ARGV[4 + 2 * i]
  if not redis.call('SET', key, entry, 'PX', life, 'NX')
      and arrival(redis.call('GET', key)) <= arrival(entry) then
    redis.call('SET', key, entry, 'PX', life)
  end
end

for i = 5 + 2 * writes, #ARGV, 2 do
  redis.call('HSET', head, ARGV[i], ARGV[i + 1])
end

local values = {}
for i = 2 + writes, #KEYS do
  values[#values + 1] = redis.call('GET', KEYS[i]) or ''
end
return values
