-- All that gateways do to the Redis that they share. A call names an operation,
-- and guards: keys that must hold given values, where '' stands for none.
--
-- KEYS   the guards' keys, then the operation's
-- ARGV   the operation, the number of guards, their values, then the operation's
-- Reply  nil if a guard fails, and then nothing has changed

local KEYS, ARGV, call = KEYS, ARGV, redis.call
local keysTaken, argsTaken = 0, 0

local function key()
  keysTaken = keysTaken + 1
  return KEYS[keysTaken]
end

local function arg()
  argsTaken = argsTaken + 1
  return ARGV[argsTaken]
end

-- many calls a command on the items of a list from some index on, as many at a
-- time as Lua can unpack, and joins the replies that are lists.
local function many(list, from, command, hash)
  local replies = {}
  for first = from, #list, 2000 do
    local last = math.min(first + 1999, #list)
    local reply
    if hash then
      reply = call(command, hash, unpack(list, first, last))
    else
      reply = call(command, unpack(list, first, last))
    end
    if type(reply) == 'table' then
      if first == from and last == #list then
        return reply
      end
      for i = 1, #reply do
        replies[#replies + 1] = reply[i]
      end
    end
  end
  return replies
end

-- idsOf lists the hashed ids with which a manifest begins.
local function idsOf(manifest)
  local ids = {}
  for i = 1, struct.unpack('>I4', manifest) do
    ids[i] = string.sub(manifest, 16 * i - 11, 16 * i + 4)
  end
  return ids
end

-- eachEntry takes the remaining arguments, which are runs of a count, a life and
-- that many entries, and a key for each entry.
local function eachEntry(write)
  while argsTaken < #ARGV do
    local count = tonumber(arg())
    local life = arg()
    for _ = 1, count do
      write(key(), arg(), life)
    end
  end
end

local operations = {}

-- set gives a key a value, and a life in milliseconds unless that is 0.
function operations.set()
  local name, value, life = key(), arg(), arg()
  if life == '0' then
    return call('SET', name, value)
  end
  return call('SET', name, value, 'PX', life)
end

-- claim replies with the name of a flight that holds one of the manifest's ids, or
-- else gives them all to this flight and replies with the entries under the
-- remaining keys. A flight without a name only reads.
function operations.claim()
  local claims, flights = key(), key()
  local history, flight, manifest = arg(), arg(), arg()
  if not string.find(call('INFO', 'replication'), 'master_replid:' .. history, 1, true) then
    return false
  end
  local ids = idsOf(manifest)
  for _, holder in ipairs(many(ids, 1, 'HMGET', claims)) do
    if holder then
      return holder
    end
  end
  local entries = many(KEYS, keysTaken + 1, 'MGET')
  if flight ~= '' then
    local fields = {}
    for i = 1, #ids do
      fields[2 * i - 1], fields[2 * i] = ids[i], flight
    end
    -- Redis refuses only a script's first write for lack of memory.
    call('HSET', flights, flight, manifest)
    many(fields, 1, 'HSET', claims)
  end
  return entries
end

-- read replies with the entries under the keys, whoever holds their ids.
function operations.read()
  return many(KEYS, keysTaken + 1, 'MGET')
end

-- land stores a flight's entries and frees its ids, unless that has been done.
function operations.land()
  local claims, flights, flight = key(), key(), arg()
  local manifest = call('HGET', flights, flight)
  if manifest then
    eachEntry(function(name, entry, life) call('SET', name, entry, 'PX', life) end)
    many(idsOf(manifest), 1, 'HDEL', claims)
    call('HDEL', flights, flight)
  end
  return 'OK'
end

-- load stores entries that were read from the log.
function operations.load()
  eachEntry(keepLater)
  return 'OK'
end

local operation = operations[arg()]
for _ = 1, tonumber(arg()) do
  if (call('GET', key()) or '') ~= arg() then
    return false
  end
end
return operation()
