-- Begins each call on one topic's cache, and checks that Redis has run every
-- earlier call and no other. Each call replaces the token that proves it, so a
-- flush, a restart from an older file or a failover is noticed by the next.
--
-- KEYS   the head, the entries to load
-- ARGV   the expected token, the next token, the head's life in milliseconds,
--        the entries' life, a value for each entry, and then a name and a value
--        for each field to set in the head
-- Reply  nil if the token is another

local head, life, loads = KEYS[1], ARGV[4], #KEYS - 1
if (redis.call('HGET', head, 'token') or '') ~= ARGV[1] then
  -- The rest of the call runs regardless, so nobody may trust the generation again.
  redis.call('DEL', head)
  return false
end

-- Redis refuses only a script's first write for lack of memory, so from here on
-- the call runs whole.
redis.call('HSET', head, 'token', ARGV[2])
redis.call('PEXPIRE', head, ARGV[3])

for i = 1, loads do
  keepLater(KEYS[1 + i], ARGV[4 + i], life)
end
for i = 5 + loads, #ARGV, 2 do
  redis.call('HSET', head, ARGV[i], ARGV[i + 1])
end
return 'OK'
