-- Lanes: each is read once and written once per script, and only here is one scheduled.
local lanes, known_limits = {}, {}
local decoded_limits = {}  -- by their bytes, which most lanes share

-- Until a worker has published its settings, go slowly and forget nothing early.
local function limits_of(name)
  local limits = known_limits[name]
  if not limits then
    local packed = call('HGET', key('limits'), name)
    limits = decoded_limits[packed] or decode(packed)
      or name ~= '*' and limits_of('*')
      or {concurrency = 1, keep = 30 * 86400000, group_wait = 10000}
    decoded_limits[packed] = limits
    known_limits[name] = limits
  end
  return limits
end

local function lane_of(name, queue)
  local lane = lanes[name]
  if not lane then
    lane = decode(call('HGET', key('lanes'), name)) or {
      v = FORMAT, queue = queue, accepted = 0, pending = 0, delivered = 0, dead = 0,
      discarded = 0, kept = 0, fresh = 0, retry = 0, in_flight = 0,
    }
    lanes[name] = lane
  end
  return lane
end

local function tally(lane, what)
  lane.tally = lane.tally or {}
  lane.tally[what] = (lane.tally[what] or 0) + 1
  bump('stats', 'tally:' .. lane.queue .. ':' .. what, 1)
end

local function move_lane(name, lane, queue)
  call('ZREM', key('ready', lane.queue), name)
  call('ZREM', key('oldest', lane.queue), name)
  for _, state in ipairs{'accepted', 'pending', 'delivered', 'dead', 'discarded'} do
    bump('totals', lane.queue .. ':' .. state, -lane[state])
    bump('totals', queue .. ':' .. state, lane[state])
  end
  lane.queue, lane.ready_at, lane.oldest = queue, nil, nil
end

-- The earliest due time in a lane's fresh or retry set. Whoever removes from it clears the cache.
local function first_due(name, lane, set, cache)
  if lane[set] > 0 and not lane[cache] then
    lane[cache] = tonumber(call('ZRANGE', key(set, name), '0', '0', 'WITHSCORES')[2])
  end
  return lane[cache]
end

-- Writes about lanes are gathered, so that a script that meets many lanes makes few calls.
local gathered, soonest_by_queue = {ZADD = {}, ZREM = {}, HSET = {}}, {}

local function gather(command, name, first, second)
  local row = gathered[command][name]
  if not row then row = {command, name}; gathered[command][name] = row end
  row[#row + 1] = first
  row[#row + 1] = second
end

local function rank(set, queue, name, old, new)
  if new == old then return end
  if new then gather('ZADD', key(set, queue), new, name) else gather('ZREM', key(set, queue), name) end
end

-- A lane that was just served goes behind those that were not: this is what makes turns fair.
-- One that its last turn emptied gets a head start, so it never waits for a round of backlogs.
local HEAD_START = 10000

local function schedule(name, lane)
  local fresh = first_due(name, lane, 'fresh', 'fresh_due')
  local retry = first_due(name, lane, 'retry', 'retry_due')
  local oldest, at
  if not lane.paused and (fresh or retry) then
    oldest = max(min(fresh or retry, retry or fresh), lane.resumed_at or 0)
    if not lane.full then
      at = max(oldest, lane.served_at or 0)
      if at <= now and not lane.backlogged then at = at - HEAD_START end
      at = max(at, lane.gate or 0, lane.held_until or 0, lane.open_until or 0)
    end
  end
  rank('oldest', lane.queue, name, lane.oldest, oldest)
  rank('ready', lane.queue, name, lane.ready_at, at)
  if at and (not lane.ready_at or at < lane.ready_at) then
    soonest_by_queue[lane.queue] = min(soonest_by_queue[lane.queue] or at, at)
  end
  lane.oldest, lane.ready_at = oldest, at
end

local function commit()
  for name, lane in pairs(lanes) do
    schedule(name, lane)
    -- Origins of call-time URLs come and go, so one with nothing left to remember is dropped.
    if lane.kept == 0 and lane.in_flight == 0 and not lane.paused and name:find('://', 1, true) then
      call('HDEL', key('lanes'), name)
      call('SREM', key('breakers'), name)
    else
      gather('HSET', key('lanes'), name, pack(lane))
    end
  end
  for _, rows in pairs(gathered) do
    for _, row in pairs(rows) do call(unpack(row)) end
  end
  for queue, at in pairs(soonest_by_queue) do call('PUBLISH', key('wake', queue), max(at - now, 0)) end
  save_counters()
end
