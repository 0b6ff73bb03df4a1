-- Queueing pending records, and ordering keys. Needs base, lane and record.
--
-- A pending record that is not in flight normally waits in its lane's `fresh` or `retry` set, by
-- due time. Among records that share an ordering key, only one, the head, may be there or in
-- flight. The others are blocked: they wait in the key's own queue, sorted by `record.place`, and
-- the first of them becomes the head when the current head ends.
--
-- ORDERING_QUEUE names the sorted set of one ordering key's blocked refs. ORDERING_HEADS names the
-- hash from each ordering key to the ref of its head.
local ORDERING_QUEUE, ORDERING_HEADS = 'ordering_queue', 'ordering_heads'

local function ordering_id(record) return record.lane .. '|' .. record.ordering_key end

-- The set in which a record waits, and the lane's field that caches that set's earliest due time.
local function due_set_name(record)
  if (record.used or 0) > 0 then return 'retry', 'retry_due' end
  return 'fresh', 'fresh_due'
end

local has_new = {}

-- Adds a record to its lane's fresh or retry set, and keeps the cached earliest due time correct.
--
-- Pass `new_ref` only for a new record, which this script cannot dequeue unless it has an ordering
-- key. If such records are due now, a lane's share one ZADD at the end. The first is added at once,
-- so that the set's earliest time is right meanwhile, and a damaged set stops the script here.
local function enqueue(record, lane, new_ref)
  local set, cache = due_set_name(record)
  local due_at, waiting, earliest = record.due_at, lane[set], lane[cache]
  local may_wait = new_ref and due_at == now and not record.ordering_key
  local command = may_wait and deferred[lane]
  if command then
    local n = #command
    command[n + 1], command[n + 2] = now_text, new_ref
  elseif may_wait and has_new[lane] then
    deferred[lane] = {'ZADD', key(set, record.lane), now_text, new_ref}
  else
    local score = due_at == now and now_text or due_at
    call('ZADD', key(set, record.lane), score, new_ref or ref_of(record))
    if may_wait then has_new[lane] = true end
  end
  if waiting == 0 or (earliest and due_at < earliest) then lane[cache] = due_at end
  lane[set] = waiting + 1
end

-- Removes a pending record from wherever it waits. Returns false if it is in flight instead.
local function dequeue(record, lane)
  if record.in_line then
    record.in_line = nil
    call('ZREM', key(ORDERING_QUEUE, ordering_id(record)), ref_of(record))
    return true
  end
  local set, cache = due_set_name(record)
  if call('ZREM', key(set, record.lane), ref_of(record)) == 0 then return false end
  lane[set], lane[cache] = lane[set] - 1, nil
  return true
end

-- Makes a record wait behind the head of its ordering key.
local function block_behind_head(record)
  record.in_line = true
  call('ZADD', key(ORDERING_QUEUE, ordering_id(record)), record.place, ref_of(record))
end

-- Makes the record the head of its ordering key, or returns false if another record stays the head.
-- A replayed record displaces a head that was accepted after it, unless that head is in flight.
local function try_become_head(record, lane)
  local ordering, ref = ordering_id(record), ref_of(record)
  local head_ref = call('HGET', key(ORDERING_HEADS), ordering)
  if head_ref and head_ref ~= ref then
    local head = record.replays and load_ref(head_ref)
    if not head or head.place < record.place or not dequeue(head, lane) then return false end
    block_behind_head(head)
    save_record(head)
  end
  call('HSET', key(ORDERING_HEADS), ordering, ref)
  return true
end

-- Makes a record pending with a full retry budget. A replay keeps its original sequence number.
local function start_delivery(record, lane, due_at, new_ref)
  set_state(record, lane, 'pending')
  record.due_at, record.started_at = due_at, due_at
  if record.used or record.ended_at then record.used, record.ended_at = nil, nil end
  if record.ordering_key then
    record.place = record.place or call('HINCRBY', key('totals'), 'places', 1)
    if not try_become_head(record, lane) then return block_behind_head(record) end
  end
  enqueue(record, lane, new_ref)
end

-- If this record is the head of its ordering key, makes the next record the head and queues it.
local function promote_next_head(record, lane)
  if not record.ordering_key then return end
  local ordering = ordering_id(record)
  if call('HGET', key(ORDERING_HEADS), ordering) ~= ref_of(record) then return end
  local ref = call('ZPOPMIN', key(ORDERING_QUEUE, ordering))[1]
  if not ref then return call('HDEL', key(ORDERING_HEADS), ordering) end
  call('HSET', key(ORDERING_HEADS), ordering, ref)
  local is_queued, problem = pcall(function()
    local successor = load_ref(ref)
    successor.in_line, successor.due_at = nil, max(successor.due_at, now)
    -- The time that it spent blocked does not count against its deadline.
    successor.started_at = successor.due_at
    enqueue(successor, lane)
    save_record(successor)
  end)
  if not is_queued then set_aside(ref, record.lane, problem) end
end

-- Queues a record again after an attempt. If an earlier record with its ordering key was replayed
-- during the attempt, that record becomes the head and this one waits behind it.
local function requeue(record, lane)
  local queue_key = record.ordering_key and key(ORDERING_QUEUE, ordering_id(record))
  if not queue_key or call('ZCOUNT', queue_key, '-inf', record.place) == 0 then
    return enqueue(record, lane)
  end
  block_behind_head(record)
  promote_next_head(record, lane)
end

-- Initialises and counts a new record. Its revision starts from the lane's highest expired
-- revision. Otherwise a stale lease could match a new record that reuses the id.
local function init_record(record, lane)
  record.v, record.turn, record.created_at = FORMAT, lane.turn or 0, now
  lane.accepted, lane.kept, lane.accepted_at = lane.accepted + 1, lane.kept + 1, now
end
