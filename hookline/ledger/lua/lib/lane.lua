-- Lanes and their scheduling. Needs base.
--
-- A lane is the state shared by all deliveries to one destination, URL origin or sender. A script
-- reads each lane once, changes it in memory, and writes it back in commit(). `Lane` in
-- ledger/records.py lists the fields that Python reads. These need more explanation:
--
--   kept          How many of its records are still stored, in any state.
--   turn          The highest revision among its records that have been shrunk.
--   number        What stands for it in its marks. `marked_at` is when the latest of them ended.
--   tally         Running counts of attempt outcomes, duplicates and dead letters ("died").
--   tenant        Its tenant's id and generation, unless it is the operator's.
--   counted_bytes, counted_in_flight  How much of it that tenant's share has counted so far.
--   damage        What this script found wrong with it. commit() moves that to `damaged_lanes`.
--   is_rebuilt    True if its entry was ever damaged. `kept` is then only an estimate.
-- Scheduling:
--   fresh_due     The cached earliest due time of its untried records; nil if not known.
--   retry_due     The same, for its records that wait for a retry.
--   oldest        Its score in the queue's `oldest` set: when its oldest waiting record is due.
--   ready_at      Its score in the queue's `ready` set: its standing, and when it may be served.
--   timing_out    True if its latest attempt failed slowly, with no success in the meantime.
--   served_at     When a worker last served it.
--   backlogged    True if its last round used its whole allowance and left records waiting.
--   full          True while it is at its concurrency limit.
--   retry_turn    True if retries get the odd slot in its next round.
-- Rate limiting:
--   gate          The earliest time at which the rate limit allows another attempt.
--   pace          The reduced rate after a 429, in attempts a second.
--   slowed_at     When `pace` was last reduced.
--   held_until    No attempt starts before this time, because the receiver asked for a wait.
--   second        The Unix second of its latest success.
--   this_second   The successes in that second. `last_second` has those of the second before.
--   urls          For an origin: those of its URLs that asked to slow down, by destination. Each
--                 has the six fields above, and `put_off`, a count of the events that it delayed.
-- Circuit breaker:
--   streak        When the current run of failures began. It also identifies that run.
--   failures      How many different records have failed in that run.
--   down_since    When the breaker first opened, however many probes have failed since.
--   opened_at     When the breaker last opened, or reopened after a failed probe.
--   cool          The current cooldown between probes.
--   open_until    When the next probe may start. It is set for as long as the breaker is open.
--   probes        How many probes have been leased since the breaker opened.
--   recovered_at  When the breaker closed or a pause ended. Concurrency ramps up from then.

local lanes, known_limits = {}, {}
-- By queue and state, what commit() adds to `totals`. See count_state() in lib/record.lua.
local state_deltas = {}
-- Most lanes have identical limits, so decoded limits are also cached by their packed bytes.
local decoded_limits = {}

-- A damaged lane is paused, so that the others go on. Its owner is paged (worker/salvage.py), and
-- that needs the lane of pages to keep running.
local function note_damage(lane, problem)
  lane.damage = problem
  if lane.queue ~= 'dead_letter' and not lane.paused then lane.paused, lane.paused_at = true, now end
end

-- Returns nil for limits that are missing or cannot be read.
local function decode_limits(packed)
  local is_read, limits = pcall(decode, packed)
  return is_read and type(limits) == 'table' and limits.concurrency and limits or nil
end

-- Returns the lane's limits, or else the default entry '*'. Until a worker has published its
-- settings there is neither, so the fallback is cautious: one attempt at a time, and long
-- retention.
local function limits_of(name)
  local limits = known_limits[name]
  if not limits then
    local packed = call('HGET', key('limits'), name)
    limits = decoded_limits[packed] or decode_limits(packed)
    if packed and not limits and lanes[name] then
      note_damage(lanes[name], 'its limits could not be read; restart a worker to store them again')
    end
    limits = limits or name ~= '*' and limits_of('*')
      or {concurrency = 1, keep = 30 * 86400000, group_wait = 10000}
    decoded_limits[packed] = limits
    known_limits[name] = limits
  end
  return limits
end

-- The tenant that a lane's name begins with, if any. ledger/lane_id.py describes the text.
local function tenant_in(name) return name:match('^([^:/]+)/') end

-- Workers do not publish tenants' limits again when the settings change, so those use the default.
local function retention_of(name) return limits_of(tenant_in(name) and '*' or name).keep end

local function new_lane(name, queue)
  return {
    v = FORMAT, queue = queue, accepted = 0, pending = 0, delivered = 0, dead = 0,
    discarded = 0, kept = 0, fresh = 0, retry = 0, in_flight = 0, tenant = tenant_in(name),
  }
end

local function rebuild_lane(name, queue, released)
  --include repair
end

-- Raises an error unless the entry has its queue and all of its counts.
local function decode_lane(packed)
  local lane = decode(packed)
  local _ = #lane.queue + lane.accepted + lane.pending + lane.delivered + lane.dead
    + lane.discarded + lane.kept + lane.fresh + lane.retry + lane.in_flight
  return lane
end

-- Returns the lane, creating it on `queue` if it is new. commit() saves every lane loaded here.
-- `released` is how many of its leases the caller has removed and has yet to count.
local function load_lane(name, queue, released)
  local lane = lanes[name]
  if not lane then
    local packed, is_sound = call('HGET', key('lanes'), name), true
    if packed then is_sound, lane = pcall(decode_lane, packed) else lane = new_lane(name, queue) end
    if not is_sound then lane = rebuild_lane(name, queue, released) end
    lanes[name] = lane
  end
  return lane
end

-- ZRANGE on the lane's fresh or retry set. A key of another type counts as empty, and as damage.
local function read_waiting(name, lane, set, ...)
  local row = redis.pcall('ZRANGE', key(set, name), ...)
  if not row.err then return row end
  if not row.err:find('WRONGTYPE', 1, true) then error(row) end
  note_damage(lane, key(set, name) .. ' is not a sorted set; restore that key')
  return {}
end

local function count_outcome(lane, what)
  local tally = lane.tally
  if tally then tally[what] = (tally[what] or 0) + 1 else lane.tally = {[what] = 1} end
  add_to_counter('stats', 'tally:' .. lane.queue .. ':' .. what, 1)
end

-- Moves a lane and its counts to another queue. commit() then schedules it there.
local function move_lane(name, lane, queue)
  call('ZREM', key('ready', lane.queue), name)
  call('ZREM', key('oldest', lane.queue), name)
  for _, state in ipairs{'pending', 'delivered', 'dead', 'discarded'} do
    add_to_counter('totals', lane.queue .. ':' .. state, -lane[state])
    add_to_counter('totals', queue .. ':' .. state, lane[state])
  end
  lane.queue, lane.ready_at, lane.oldest = queue, nil, nil
end

-- Reads the earliest due time in the lane's fresh or retry set, and caches it in `fresh_due` or
-- `retry_due`. Code that removes a record from the set must clear that field.
local function earliest_due(name, lane, set)
  local due_at = tonumber(read_waiting(name, lane, set, '0', '0', 'WITHSCORES')[2])
  lane[set .. '_due'] = due_at
  return due_at
end

-- Lane writes are buffered into one command per key, so many lanes need only a few Redis calls.
local buffered_writes, soonest_by_queue = {}, {}

local function buffer_write(command, name, first, second)
  local id = command == 'ZREM' and name .. ' ZREM' or name
  local row = buffered_writes[id]
  if not row then buffered_writes[id] = {command, name, first, second}; return end
  local n = #row
  row[n + 1], row[n + 2] = first, second
end

local function flush_writes()
  for id, row in pairs(buffered_writes) do
    call(unpack(row))
    buffered_writes[id] = nil
  end
end

-- Updates the lane's score in one of its queue's sorted sets. A nil score removes the lane.
local function set_lane_score(set, queue, name, score)
  if score then
    buffer_write('ZADD', key(set, queue), score, name)
  else
    buffer_write('ZREM', key(set, queue), name)
  end
end

-- A lane with no backlog is scheduled 10 s early, so it does not wait behind lanes that have one.
local HEAD_START = 10000

-- A webhook lane's standing says how likely its next attempt is to hang. Workers limit the slots
-- and memory that they risk on each (worker/capacity.py). The `ready` set has one range of scores
-- for each standing, STANDING_SPAN wide.
local PROVEN, UNTRIED, DOUBTFUL, STANDING_SPAN = 0, 1, 2, 1e13

local function standing_of(lane)
  if lane.queue ~= 'webhooks' then return PROVEN end
  if lane.timing_out then return DOUBTFUL end
  if lane.succeeded_at or lane.failed_at then return PROVEN end
  return lane.in_flight > 0 and DOUBTFUL or UNTRIED
end

-- If the entry is ready sooner than workers expect, commit() wakes them.
local function set_ready_score(queue, name, old, new)
  if new == old then return end
  set_lane_score('ready', queue, name, new)
  if new and (not old or new < old) then
    local at = new % STANDING_SPAN
    soonest_by_queue[queue] = min(soonest_by_queue[queue] or at, at)
  end
end

-- Only tenants' lanes need these functions, so they are defined on first use.
local defined_shares
local function shares()
  defined_shares = defined_shares or (function()
    --include shares
  end)()
  return defined_shares
end

-- When a delivery's deadline began to run, or nil if it is not running. It measures trouble, not
-- queueing: that begins with a failed attempt or, for an untried delivery, an open breaker.
local function deadline_start(record, lane)
  local since = record.used and 0 or lane.open_until and (lane.down_since or lane.opened_at)
  return since and max(since, record.started_at or 0, lane.resumed_at or 0) or nil
end

-- Notes a pending record that a script could not handle and has taken out of its queue, so that the
-- others can go on. salvage.lua then makes it a dead letter. Redis's own refusals are raised again.
local function set_aside(ref, lane_name, problem, lost_body)
  local text = type(problem) == 'table' and problem.err or tostring(problem)
  for _, refusal in ipairs(${REFUSALS}) do
    if text:find(refusal, 1, true) then error(problem) end
  end
  call('HSET', key('set_aside'), ref, pack{
    v = FORMAT, lane = lane_name, error = text:sub(1, 200), lost_body = lost_body,
  })
end

-- Works out when the lane may next be served. Workers take lanes in order of that time. A lane that
-- is empty, paused, disabled or at its concurrency limit is left out of the `ready` set.
local function schedule(name, lane)
  local fresh = lane.fresh_due or lane.fresh > 0 and earliest_due(name, lane, 'fresh')
  local retry = lane.retry_due or lane.retry > 0 and earliest_due(name, lane, 'retry')
  local oldest, ready_at
  if lane.disabled then
    if fresh or retry then call('SADD', key('draining'), name) end
  elseif not lane.paused and (fresh or retry) then
    oldest = max(min(fresh or retry, retry or fresh), lane.resumed_at or 0)
    if not lane.full then
      -- A lane that was just served goes behind those that were not, which keeps rounds fair.
      ready_at = max(oldest, lane.served_at or 0)
      if ready_at <= now and not lane.backlogged then ready_at = ready_at - HEAD_START end
      -- The rate limit, a wait after a 429 and an open breaker can each delay it further.
      ready_at = max(ready_at, lane.gate or 0, lane.held_until or 0, lane.open_until or 0)
      ready_at = min(ready_at, STANDING_SPAN - 1) + standing_of(lane) * STANDING_SPAN
    end
  end
  if oldest ~= lane.oldest then
    set_lane_score('oldest', lane.queue, name, oldest)
    lane.oldest = oldest
  end
  if lane.tenant then shares().count(lane) end
  if ready_at == lane.ready_at then return end
  if lane.tenant then
    set_lane_score('tenant_ready', lane.tenant, name, ready_at)
    shares().reschedule(lane.tenant)
  else
    set_ready_score(lane.queue, name, lane.ready_at, ready_at)
  end
  lane.ready_at = ready_at
end

-- Reschedules and saves every loaded lane, wakes workers, and writes the counters. Call it once,
-- after the script's last change.
--
-- `own_queues` is a set of queues that the caller offers to lease from next. No worker is woken for
-- work that is due on those. Returns true if there is any.
local function commit(own_queues)
  local is_own_due = false
  for name, lane in pairs(lanes) do
    schedule(name, lane)
    -- Also if the lane was ready before. Otherwise all its work would drift to one worker.
    if own_queues and own_queues[lane.queue] and lane.ready_at then
      is_own_due = is_own_due or lane.ready_at % STANDING_SPAN <= now
    end
    if lane.damage then
      call('HSET', key('damaged_lanes'), name, lane.damage)
      lane.damage = nil
    end
    -- There is no limit to how many origins call-time URLs can have, so an origin's lane is deleted
    -- once nothing is left in it and it is not paused. So is a lane whose target was removed.
    if lane.kept == 0 and lane.in_flight == 0 and not lane.paused and not lane.is_rebuilt
      and (lane.removed or name:find('://', 1, true))
      and (not lane.marked_at or lane.marked_at + retention_of(name) <= now) then
      if lane.number then call('HDEL', key('lane_names'), lane.number) end
      call('HDEL', key('lanes'), name)
      call('SREM', key('breakers'), name)
    else
      buffer_write('HSET', key('lanes'), name, pack(lane))
    end
  end
  flush_writes()
  if defined_shares then
    defined_shares.commit()
    flush_writes()
  end
  for queue, ready_at in pairs(soonest_by_queue) do
    if own_queues and own_queues[queue] and ready_at <= now then
      is_own_due = true
    else
      call('SPUBLISH', key('wake', queue), max(ready_at - now, 0))
    end
  end
  for queue, deltas in pairs(state_deltas) do
    for state, amount in pairs(deltas) do increment('totals', queue .. ':' .. state, amount) end
  end
  save_counters()
  return is_own_due
end
