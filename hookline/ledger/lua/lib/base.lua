-- The start of every ledger script: its arguments, the clock, key names and buffered counters.
-- ledger/keys.py lists the Redis keys, and ledger/records.py describes the stored maps.
--
-- ARGV[1] is the key prefix. ARGV[2] is a MessagePack map of arguments, which scripts read as
-- `args`. Times are milliseconds since the epoch. A Lua `false` in a reply reaches Python as None.
--
-- A script's include line is replaced by the lib files that it names, in order, so each file can
-- use the locals of those before it. Lua defines each function again on every call, so
-- ledger/script_source.py leaves out those that a script never names, and puts off those that it
-- lists in a `lazy` line.

local call, pack, unpack_value = redis.call, cmsgpack.pack, cmsgpack.unpack
local min, max, floor = math.min, math.max, math.floor
local FORMAT = 2
local prefix, args = ARGV[1], unpack_value(ARGV[2])

local function key(name, part)
  return part and prefix .. name .. ':' .. part or prefix .. name
end

-- Refuse data in another format. Redis does not roll back a script that fails half-way, so this
-- check, like anything else that may fail, comes before the first write.
local header = call('MGET', key('format'), key('archive'), key('mark_buckets'), key('clock'),
  key('outcome_routes'), key('memory'))
if header[1] ~= '2' then
  if tonumber(header[1] or FORMAT) >= 1000 then -- `Closed` in ledger/database.py
    return redis.error_reply('CLOSED ' .. header[1])
  elseif tonumber(header[1] or FORMAT) > FORMAT then
    return redis.error_reply('a newer Hookline has written to it; upgrade this process')
  elseif not header[1] and call('EXISTS', key('lanes'), key('limits'), key('workers')) == 0 then
    -- The ledger is new. Format 1 left this key out. A read-only script cannot set it.
    redis.pcall('SET', key('format'), FORMAT)
  elseif not args.is_migrating then
    return redis.error_reply('OLDFORMAT the ledger must be migrated')
  end
end
-- The id of the deployment's archive, or false if it has none.
local archive = header[2]
-- Where outcome events go, still packed, or false if nowhere. See lib/outcomes.lua.
local outcome_routes = header[5]

-- `now` is Redis's clock plus a `lead`, which is 0 unless that clock has stepped back. The lead
-- makes up for the step, so that stored times stay in the past and waits keep their length. It then
-- shrinks by the share SLEW of the time that passes, and by any gap past JUMP, which is most likely
-- the clock being put right. The key `clock` holds a reading, at most TICK old, and its lead.
local SLEW, JUMP, TICK = 0.05, 30000, 100
local clock = call('TIME')
local wall, lead, is_clock_saved = clock[1] * 1000 + floor(clock[2] / 1000), 0, false
if header[4] then
  local read_at, old_lead = struct.unpack('dd', header[4])
  local passed = wall - read_at
  lead = passed < 0 and old_lead - passed + TICK
    or max(old_lead - passed * SLEW - max(passed - JUMP, 0), 0)
  is_clock_saved = passed >= 0 and passed < TICK
end
local now = wall + floor(lead)

-- Redis is slow to turn a number into text, and most times in a batch are the present one.
local now_text = string.format('%d', now)

local function save_clock()
  if not is_clock_saved then call('SET', key('clock'), struct.pack('dd', wall, lead)) end
end

-- What `now` will be when Redis's own clock reaches `time`.
local function from_wall_time(time) return time + math.ceil(max(lead - (time - wall) * SLEW, 0)) end

local decoded_bytes = 0

local function decode(packed)
  if not packed then return nil end
  decoded_bytes = decoded_bytes + #packed
  return unpack_value(packed)
end

-- A script blocks Redis, and records with long histories are slow to decode. A batch therefore
-- stops once this is true, and the caller sends the rest in another call.
local function is_over_decode_budget() return decoded_bytes > 128 * 1024 end

-- Counter increments are added up here, by key name and hash field, and written once at the end.
local counter_deltas = {}

local function add_to_counter(name, field, amount)
  local fields = counter_deltas[name]
  if not fields then fields = {}; counter_deltas[name] = fields end
  fields[field] = (fields[field] or 0) + amount
end

-- Redis is slower than this to turn a number into text.
local function increment(name, field, amount)
  if amount == 0 then return end
  call('HINCRBY', prefix .. name, field, amount == 1 and '1' or string.format('%d', amount))
end

-- Commands that a batch adds to, and that run once at its end. save_record() has an example.
local deferred = {}

-- Writes the counters and the clock, and runs the deferred commands.
local function save_counters()
  save_clock()
  for _, command in pairs(deferred) do call(unpack(command)) end
  for name, fields in pairs(counter_deltas) do
    for field, amount in pairs(fields) do increment(name, field, amount) end
  end
end
