-- Updates and reads one topic's cache, provided that Redis has run every
-- earlier call and no other. Each call replaces the token that proves it, so a
-- flush, a restart from an older file or a failover is noticed by the next.
--
-- KEYS   the head, the entries to write, the entries to read
-- ARGV   the expected token, the next token, the head's life in milliseconds,
--        the entries' life, the number of writes, a value for each write, and
--        then a name and a value for each field to set in the head
-- Reply  nil if the token is another; else a value, or nil, for each read

local KEYS, ARGV, call = KEYS, ARGV, redis.call
local head, life, writes = KEYS[1], ARGV[4], tonumber(ARGV[5])
if (call('HGET', head, 'token') or '') ~= ARGV[1] then
  return false
end

-- Redis refuses only a script's first write for lack of memory, so from here on
-- the call runs whole.
call('HSET', head, 'token', ARGV[2])
call('PEXPIRE', head, ARGV[3])

for i = 1, writes do
  keepLater(KEYS[1 + i], ARGV[5 + i], life)
end

for i = 6 + writes, #ARGV, 2 do
  call('HSET', head, ARGV[i], ARGV[i + 1])
end

if #KEYS == 1 + writes then
  return {}
end
return call('MGET', unpack(KEYS, 2 + writes))
