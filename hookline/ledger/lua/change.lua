#!lua flags=allow-oom
-- What operators do to deliveries. Replies with an answer and a record for each ref taken.
--include base lane record waiting incident ending

local actions = {}

function actions.replay(record, lane)
  if record.state ~= 'dead' then return 'skipped' end
  if not args.even_overtaken and is_overtaken(record) then return 'overtaken' end
  detach(record, lane)
  revive(record, lane, now)
end

-- A pending delivery is discarded only on request: a replay may have got to a letter first.
function actions.discard(record, lane)
  if record.state ~= 'dead' and not (args.even_pending and record.state == 'pending') then
    return 'skipped'
  end
  close(record, lane, 'discarded', not detach(record, lane))
end

function actions.bury(record, lane)
  if record.state ~= 'pending' or not pull(record, lane) then return 'skipped' end
  die(record, lane, args.cause)
end

-- A person settled it, so it counts as delivered.
function actions.settle(record, lane)
  if record.state ~= 'dead' then return 'skipped' end
  detach(record, lane)
  remember(record, unpack_value(pack(args.outcome)), record.tries or 0)
  close(record, lane, 'delivered')
end

function actions.erase(record, lane)
  if record.state == 'dead' or record.state == 'pending' then
    close(record, lane, 'discarded', not detach(record, lane))
  end
  for _, attempt in ipairs(record.attempts or {}) do attempt.excerpt = nil end
  record.erased = true
end

local reply = {}
for i, ref in ipairs(args.refs) do
  local record, packed = load_ref(ref)
  local answer = 'skipped'
  if record and record.changed_by == args.token then
    answer = 'done'
  elseif record then
    answer = actions[args.action](record, lane_of(record.lane)) or 'done'
    if answer == 'done' then
      record.changed_by = args.token
      packed = save(record)
    end
  end
  reply[i] = {answer, packed}
  if has_run_long() then break end
end
commit_endings()
return reply
