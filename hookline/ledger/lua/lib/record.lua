-- Delivery records and their payloads. Needs base and lane.
--
-- A record is one event on its way to one destination. A "ref" names it: "destination|event id".
-- `Record` in ledger/records.py lists the fields that Python reads. These need more explanation:
--
--   turn              The revision, which every save increases. A lease is valid for one revision.
--   tries             Attempts in all, including those before a replay.
--   used              Attempts out of the current retry budget. A replay resets it.
--   place             Its sequence number, which orders the records that share an ordering key.
--   in_line           True while it waits behind the head of its ordering key.
--   latest_delivered  The highest `place` delivered for its ordering key while it was dead.
--   may_have_acted    True if the receiver may have acted on it, so its payload must not change.
--   streak            The lane's `streak` in which this record's failure was last counted.
--   accepted_by       The token of the call that stored it, to recognise a repeat of that call.
--   changed_by        The same, for the latest call that finished or changed it.
--   copied_to         The id of the archive that is known to hold its payload.
--   ended_in_flight   True if it ended while an attempt was in flight, whose result may yet come.

local function ref_of(record) return record.destination .. '|' .. record.event_id end
local function body_key(record) return prefix .. 'body:' .. record.event_id .. '|' .. record.digest end

local EVENT_KEY, REF_PARTS = prefix .. 'event:', '^([^|]*)|?(.*)'

local function load_record(destination, event_id)
  local packed = call('HGET', EVENT_KEY .. event_id, destination)
  if not packed then return nil, false end
  return decode(packed), packed
end

local function load_ref(ref) return load_record(ref:match(REF_PARTS)) end

-- A notice is a record that asks for a page. It has no payload, and is never archived.
local function is_notice(record) return not record.digest end

-- A delivered record's score in `ended`, if there is an archive. It is when the record ended, less
-- a fraction of a millisecond that stands for its revision. See confirm_delivered.lua.
local function revision_score(record) return record.ended_at - (record.turn % 1023 + 1) / 1024 end

-- The latest score that was written out, since the records of a batch mostly have the same.
local score, score_text = now, now_text

-- Saves the record as a new revision, which invalidates any lease on the previous one. It also
-- lists the record: in `ended` if it has ended, and otherwise in `changed` if there is an archive.
-- A caller that has the record's `ref` may pass it.
local function save_record(record, ref)
  record.turn = record.turn + 1
  local packed = pack(record)
  call('HSET', EVENT_KEY .. record.event_id, record.destination, packed)
  local state = record.state
  local set = (state == 'pending' or state == 'dead') and 'changed' or 'ended'
  if (archive or set == 'ended') and not is_notice(record) then
    local own = record.ended_at or now
    if archive and state == 'delivered' and not record.ended_in_flight then
      own = revision_score(record)
    end
    if own ~= score then score, score_text = own, string.format('%.17g', own) end
    local command = deferred[set]
    ref = ref or ref_of(record)
    if command then
      local n = #command
      command[n + 1], command[n + 2] = score_text, ref
    else
      deferred[set] = set == 'changed' and {'ZADD', key(set), 'NX', score_text, ref}
        or {'ZADD', key(set), score_text, ref}
    end
  end
  return packed
end

-- Whether any payload is shared. Asking once saves a batch a call for each of its records.
local has_shared_bodies

-- Stores a payload. `body` holds it, or is nil if the caller uploaded it to the key `staged`.
-- Deliveries of one event share one copy, and `body_shares` counts its users beyond the first.
local function store_body(record, body, staged)
  local name, new = body_key(record), nil
  -- This may be the very payload that the script has just released.
  if deferred.bodies then call(unpack(deferred.bodies)); deferred.bodies = nil end
  if body then
    new = call('SET', name, body, 'NX')
  else
    new = call('EXISTS', name) == 0 and call('RENAMENX', staged, name) == 1
    if new then call('PERSIST', name) end
  end
  if not new then
    call('HINCRBY', key('body_shares'), name, 1)
    has_shared_bodies = true
  end
  record.has_body = true
end

-- Gives up this record's share of the payload, and deletes the payload if no other record uses it.
local function release_body(record)
  if not record.has_body then return end
  local name = body_key(record)
  if has_shared_bodies == nil then has_shared_bodies = call('EXISTS', key('body_shares')) == 1 end
  local others = has_shared_bodies and call('HGET', key('body_shares'), name)
  if not others then
    local command = deferred.bodies
    if command then command[#command + 1] = name else deferred.bodies = {'DEL', name} end
  elseif others == '1' then
    call('HDEL', key('body_shares'), name)
  else
    call('HINCRBY', key('body_shares'), name, -1)
  end
  record.has_body = nil
  if record.envelope then record.envelope = nil end
end

-- About how much memory a pending or dead record takes besides its payload, with its indexes.
local RECORD_BYTES = 1000

-- Adjusts the count of records in `state` for the lane, its queue and the source job. `lane.bytes`
-- estimates the memory that the lane's pending and dead records hold.
local function count_state(record, lane, state, amount)
  lane[state] = lane[state] + amount
  if state == 'pending' or state == 'dead' then
    lane.bytes = (lane.bytes or 0) + amount * (RECORD_BYTES + (record.size or 0))
  end
  local totals = state_deltas[lane.queue]
  if not totals then totals = {pending = 0}; state_deltas[lane.queue] = totals end
  totals[state] = (totals[state] or 0) + amount
  if record.job then add_to_counter('job:' .. record.job, state, amount) end
end

local function set_state(record, lane, state)
  if record.state then count_state(record, lane, record.state, -1) end
  count_state(record, lane, state, 1)
  record.state = state
end

-- Deletes a source job's counts if it has no records left and no entries in its log of endings.
local function forget_job_if_empty(job)
  if call('EXISTS', key('job_events', job), key('job_endings', job)) > 0 then return end
  local number = call('HGET', key('job', job), 'number')
  if number then call('HDEL', key('job_names'), number) end
  call('DEL', key('job', job))
  counter_deltas['job:' .. job] = nil
end

-- Moves a record, with its count, from its source job to another, or to none.
local function set_job(record, job)
  if record.job == job then return end
  if record.job then
    call('ZREM', key('job_events', record.job), ref_of(record))
    add_to_counter('job:' .. record.job, record.state, -1)
    forget_job_if_empty(record.job)
  end
  record.job = job
  if job then
    call('ZADD', key('job_events', job), record.created_at, ref_of(record))
    if record.state then add_to_counter('job:' .. job, record.state, 1) end
  end
end

-- Adds an attempt to the history, which keeps the first attempt and the latest 199.
local function append_attempt(record, outcome, number)
  outcome.attempt, outcome.at = number, now
  local attempts = record.attempts
  if attempts then
    if #attempts >= 200 then table.remove(attempts, 2) end
    attempts[#attempts + 1] = outcome
  else
    record.attempts = {outcome}
  end
  if not outcome.no_effect then record.may_have_acted = true end
end
