#!lua
-- Stores and queues events.
--
--   args.events           The events. A payload is in ARGV[2 + event.body_number] or, if it is
--                         large, already in the Redis key `event.staged`. An event and the
--                         `event.together` that follow it are all stored, or none is. A tenant's
--                         message is followed by its `event.deliveries`.
--   args.staged           Those keys, if there are any.
--   args.token            Identifies this call, so that repeating it is safe.
--   args.stop_at_refusal  Whether to stop at the first event that is refused.
--
-- Replies with 1 if the caller should check for a stall, or else 0, and then 'stored', 'duplicate',
-- 'conflict', 'disabled', 'full', 'no memory' or 'over share' for each event handled. A slow batch
-- stops early. The answer to a tenant's message is a pair, with the time when it was first stored.
--
-- This script has no allow-oom flag, so a full Redis refuses it before it writes anything.
--include base lane record waiting marks memory

-- A nearly full Redis may refuse or evict a large payload, and still have room for this script.
if args.staged and call('EXISTS', unpack(args.staged)) < #args.staged then
  return redis.error_reply('OOM no room for the payload')
end

-- Removes empty tables. MessagePack would store them as lists, where Python expects maps.
local function without_empties(map)
  for name, value in pairs(map) do
    if type(value) == 'table' and not next(value) then map[name] = nil end
  end
  return next(map) and map
end

-- Fields that the event lacks are left alone, because even a nil can make Lua enlarge the table.
local function set_content(record, event)
  record.digest, record.size, record.content_type = event.digest, event.size, event.content_type
  record.accepted_by = args.token
  if event.event_type then record.event_type = event.event_type end
  if event.channels then record.channels = event.channels end
  if event.policy then record.policy = event.policy end
  if event.envelope then record.envelope = without_empties(event.envelope) end
  if event.from_outcome then record.from_outcome = true end
  store_body(record, event.body_number and ARGV[2 + event.body_number], event.staged)
  if event.job or record.job then set_job(record, event.job) end
end

local function due_at(event)
  local due = now + (event.countdown or 0)
  return event.eta and max(from_wall_time(event.eta), due) or due
end

-- A lane may hold this many times the memory that is still free. As Redis fills, the largest lanes
-- are therefore refused first. A lane below SMALL_LANE is refused only when Redis itself is full.
local SHARE_OF_FREE, SMALL_LANE = 4, 64 * 1024

-- The bytes that are free, false if that is not known, or nil until a lane with a backlog asks.
local free, is_measured, taken = nil, false, 0

-- Returns the answer to an event that there is no memory for, or else nil.
local function judge_memory(event, lane)
  local held, size = lane.bytes or 0, RECORD_BYTES + event.size
  if lane.tenant then
    -- A tenant counts as one lane. The part added for this lane makes the tenant's own lanes share
    -- what is left to it in the same way, so its largest are refused first.
    held = shares().count(lane).bytes + held / SHARE_OF_FREE
    if held + size > shares().limits(lane.tenant).bytes then return 'over share' end
  end
  if held < SMALL_LANE then return nil end
  if free == nil then free = cached_memory() or false end
  local needed = (held + size) / SHARE_OF_FREE + size
  -- The cached figure leaves out what deliveries have freed, so it never decides a refusal.
  if not is_measured and not (free and needed <= free - taken) then
    local measured = measure_memory()
    if measured then free, taken = measured, 0 end
    is_measured = true
  end
  if free and needed > free - taken then
    lane.refused_at = now
    return 'no memory'
  end
  taken = taken + size + GROWTH_BYTES
end

-- Returns the event's record, or else its mark, or else nil. Its ref follows.
local function find_record(event)
  local ref = ref_of(event)
  return load_record(event.destination, event.event_id) or bucket_count > 0 and load_mark(ref)
    or nil, ref
end

-- Few calls resend, restart or end a delivery, so what only they need is defined on first use.
local function define_endings()
  --include incident ending

  -- Gives a new record the identity and history of the archived one that it sends again.
  local function continue_from(record, previous)
    record.created_at, record.turn = previous.created_at, max(record.turn, previous.turn)
    record.attempts, record.tries = previous.attempts, previous.tries
    record.from_outcome = previous.from_outcome or record.from_outcome or nil
    record.replays, record.may_have_acted = (previous.replays or 0) + 1, true
  end

  -- Turns a mark back into an ended record, which the caller then restarts.
  local function restore_from_mark(mark, lane, event)
    delete_mark(ref_of(mark))
    lane.kept = lane.kept + 1
    if mark.job then call('ZADD', key('job_events', mark.job), now, ref_of(mark)) end
    return {
      v = FORMAT, turn = lane.turn, created_at = now, destination = mark.destination,
      event_id = mark.event_id, lane = mark.lane, state = mark.state, ended_at = mark.ended_at,
      job = mark.job, ordering_key = event.ordering_key, may_have_acted = not mark.is_filtered,
      is_filtered = mark.is_filtered,
    }
  end

  local function restart(record, lane, event)
    local was_mark = record.is_mark
    if was_mark then record = restore_from_mark(record, lane, event) end
    remove_from_state_sets(record, lane)
    release_body(record)
    if record.state == 'dead' then lane.bytes = lane.bytes + event.size - (record.size or 0) end
    record.event_type, record.channels, record.policy, record.envelope = nil, nil, nil, nil
    record.copied_to, record.erased = nil, nil
    if record.is_filtered then record.is_filtered, record.ordering_key = nil, event.ordering_key end
    set_content(record, event)
    restart_delivery(record, lane, due_at(event))
    if was_mark and event.previous then continue_from(record, event.previous) end
    return record
  end

  local function fail(record, lane, failure)
    append_attempt(record, failure.outcome, 0)
    mark_dead(record, lane, failure.cause)
  end

  local function filter_out(record, lane)
    record.is_filtered = true
    mark_ended(record, lane, 'discarded')
  end

  return {
    continue_from = continue_from, restart = restart, fail = fail, filter_out = filter_out,
    commit = commit_endings,
  }
end

local defined
local function endings()
  defined = defined or define_endings()
  return defined
end

-- Returns the answer to an event that is not to be written, or else nil. `repeated` is true if the
-- same ref was written earlier in this batch.
local function judge(event, record, lane, repeated)
  if record then
    local digest = record.is_mark and event.digest:sub(1, 16) or event.digest
    -- An event that a filter left out was never sent, so any payload may take its id.
    local same_payload = record.digest == digest or record.is_filtered
    -- This very call stored it before, and is being retried because the reply was lost.
    if record.accepted_by == args.token and not repeated then return 'stored' end
    -- Sending a dead or discarded event again restarts it, unless `event.once` forbids that. A
    -- resend, which has `event.previous`, restarts a delivered one too.
    local restarts = record.state == 'dead' or record.state == 'discarded'
    -- An outbox's row restarts only what had ended before the row was written. A later ending may
    -- be that of this very row, which is being relayed twice.
    if restarts and event.written_at then
      restarts = record.ended_at < event.written_at
    end
    if event.previous then
      if record.erased then return 'conflict' end
      restarts = record.state ~= 'pending'
    end
    if event.is_filtered or (event.once and not event.previous)
      or (same_payload and not restarts) then
      count_outcome(lane, 'duplicate')
      return 'duplicate'
    end
    -- A different payload may only replace a dead letter that the receiver cannot have acted on.
    if not same_payload and (record.state ~= 'dead' or record.may_have_acted or not restarts) then
      return 'conflict'
    end
  end
  if event.is_filtered then return nil end
  if lane.disabled then return 'disabled' end
  -- `event.initial_failure` is known before any attempt. Such an event goes straight to the
  -- dead letters, so the backlog limit does not apply to it.
  if lane.pending >= event.max_backlog and not event.initial_failure then return 'full' end
  if not (record and record.state == 'dead') then return judge_memory(event, lane) end
end

local function write(event, record, lane, ref)
  if event.feeds then lane.feeds = event.feeds end
  if record then
    record = endings().restart(record, lane, event)
  else
    record = {
      destination = event.destination, event_id = event.event_id, lane = event.lane,
      -- With nine fields listed, Lua makes room for 16 at once, which is enough for most.
      v = nil, turn = nil, created_at = nil, digest = nil, size = nil, content_type = nil,
    }
    if event.ordering_key then record.ordering_key = event.ordering_key end
    init_record(record, lane)
    if event.previous then endings().continue_from(record, event.previous) end
    set_content(record, event)
    if event.initial_failure then
      endings().fail(record, lane, event.initial_failure)
    elseif event.is_filtered then
      endings().filter_out(record, lane)
    else
      start_delivery(record, lane, due_at(event), ref)
    end
  end
  save_record(record, ref)
  if lane.tenant then shares().count(lane) end
end

local events, written = args.events, {}
-- True if another call stored in the first event's lane this millisecond, and looked for a stall.
local was_checked = false
-- For the events that are handled together, from 1 on: their records, lanes and refs.
local found, lanes_of, refs = {false}, {false}, {false}

-- Handles events `first` to `last`, which are one event or the routes of one request. They share
-- one answer. If any is known the request is a repeat, even where another lane is full.
local function accept(first, last)
  local answer
  for n = 1, last - first + 1 do
    local event = events[first + n - 1]
    local record, ref = find_record(event)
    local lane = load_lane(record and record.lane or event.lane, event.queue)
    if first + n == 2 then was_checked = lane.accepted_at == now end
    local own = judge(event, record, lane, written[ref])
    if not answer or own == 'stored' or own == 'duplicate' then answer = own end
    found[n], lanes_of[n], refs[n] = record, lane, ref
  end
  if answer and answer ~= 'stored' then return answer end
  for n = 1, last - first + 1 do
    if not answer then write(events[first + n - 1], found[n], lanes_of[n], refs[n]) end
    written[refs[n]] = true
  end
  return 'stored'
end

-- Handles a tenant's message and its deliveries, and sets their answers in `reply`. If a delivery
-- has no room nothing is stored, since nobody would send it later. A disabled destination is left
-- out. A message that is already known gets no new delivery.
local function accept_message(first, last, reply)
  local event = events[first]
  local lane, known, ref = load_lane(event.lane, event.queue), find_record(event)
  local answer = known and judge(event, known, lane, written[ref])
  local answers = {}
  for n = 1, last - first do
    if answer and answer ~= 'stored' then break end
    local delivery = events[first + n]
    found[n], refs[n] = find_record(delivery)
    lanes_of[n] = load_lane(delivery.lane, delivery.queue)
    local own = judge(delivery, found[n], lanes_of[n], written[refs[n]])
    if not answer and (own == 'full' or own == 'no memory' or own == 'over share') then
      answer = own
    end
    answers[n] = own
  end
  if not answer then
    -- A message's record has ended from the start, and is in no count of deliveries.
    local record = {
      v = FORMAT, turn = lane.turn or 0, destination = event.destination, event_id = event.event_id,
      lane = event.lane, state = 'delivered', created_at = now, started_at = due_at(event),
      ended_at = now, ordering_key = event.ordering_key, is_test = event.is_test,
    }
    lane.kept, lane.accepted_at, answer = lane.kept + 1, now, 'stored'
    set_content(record, event)
    save_record(record, ref)
  end
  if answer == 'stored' then written[ref] = true end
  reply[first + 1] = {answer, known and known.created_at or now}
  for n = 1, last - first do
    local own = answer == 'stored' and answers[n] or answer
    if own == 'stored' then
      if not answers[n] then write(events[first + n], found[n], lanes_of[n], refs[n]) end
      written[refs[n]] = true
    end
    reply[first + n + 1] = own
  end
  return answer
end

-- Whether an outbox's row has been erased since it was written. See `guard` in ledger/erasures.py.
local function is_row_erased(written_at, subjects)
  for _, at in ipairs(call('ZMSCORE', key('erased_rows'), unpack(subjects))) do
    if at and tonumber(at) >= written_at then return true end
  end
end

-- When no worker is left, only a process that enqueues can notice. Returns true if the queue has
-- had no worker for too long. A one-minute lock tells only one caller a minute.
local function should_report_stall(queue)
  local seen = call('HGET', key('seen'), queue)
  if not seen then call('HSET', key('seen'), queue, now) end
  return seen and now - seen > ${WORKER_SILENCE}
    and call('SET', key('lock', 'stalled'), args.token, 'NX', 'PX', 60000)
end

-- Most calls need none of these, so each is defined on first use. See ledger/script_source.py.
--lazy from_wall_time add_to_counter note_damage decode_limits limits_of tenant_in retention_of
--lazy new_lane read_waiting count_outcome earliest_due set_aside load_ref revision_score
--lazy release_body forget_job_if_empty set_job append_attempt ordering_id dequeue
--lazy block_behind_head try_become_head promote_next_head owner_if_live delete_mark measure_memory
--lazy without_empties define_endings endings accept_message rebuild_lane shares is_row_erased

local reply, first = {0, false}, 1
while events[first] do
  local event, answer = events[first], nil
  local last = first + (event.deliveries or event.together or 0)
  if event.unless_erased and is_row_erased(unpack(event.unless_erased)) then
    answer = 'duplicate'
    for i = first, last do reply[i + 1] = answer end
    if event.deliveries then reply[first + 1] = {answer, now} end
  elseif event.deliveries then
    answer = accept_message(first, last, reply)
  else
    answer = accept(first, last)
    for i = first, last do reply[i + 1] = answer end
  end
  first = last + 1
  if answer ~= 'stored' and answer ~= 'duplicate' and args.stop_at_refusal then break end
  if is_over_decode_budget() then break end
end
if args.staged then call('DEL', unpack(args.staged)) end
if not was_checked and should_report_stall(events[1].queue) then reply[1] = 1 end
if free and free < NO_LIMIT then call('DECRBY', key('memory'), string.format('%d', taken)) end
if defined then defined.commit() else commit() end
return reply
