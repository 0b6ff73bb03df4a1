-- What every ledger script starts with. keys.py lists the keys; records.py describes the records.
-- ARGV[1] is the key prefix, ARGV[2] the call's arguments as MessagePack. Times are milliseconds.
local call, pack, unpack_value = redis.call, cmsgpack.pack, cmsgpack.unpack
local min, max, floor = math.min, math.max, math.floor
local FORMAT = 1
local prefix, args = ARGV[1], unpack_value(ARGV[2])
local clock = call('TIME')
local now = clock[1] * 1000 + floor(clock[2] / 1000)

local function key(name, part)
  return part and prefix .. name .. ':' .. part or prefix .. name
end

-- Redis does not undo a script that fails half-way, so whatever may fail comes before any write.
if tonumber(call('GET', key('format')) or FORMAT) > FORMAT then
  return redis.error_reply('a newer Hookline has written to it; upgrade this process')
end

local decoded = 0

local function decode(packed)
  if not packed then return nil end
  decoded = decoded + #packed
  return unpack_value(packed)
end

-- Long histories are slow to decode. A batch stops early, and its caller comes back for the rest.
local function has_run_long() return decoded > 128 * 1024 end

-- Counters are summed here and written once, when the script ends.
local sums = {}

local function bump(name, field, amount)
  local fields = sums[name]
  if not fields then fields = {}; sums[name] = fields end
  fields[field] = (fields[field] or 0) + amount
end

local function save_counters()
  for name, fields in pairs(sums) do
    for field, amount in pairs(fields) do
      if amount ~= 0 then call('HINCRBY', prefix .. name, field, amount) end
    end
  end
end
