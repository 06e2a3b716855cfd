import { KnownError, noticeOf } from '../../../events/errors.ts';
import type { Notice } from '../../../events/notice.ts';
import { publishedIp, whyUnavailable } from '../addresses/plan.ts';
import { CloudStackError } from '../client/errors.ts';
import { addressUnavailable } from '../desired/notices.ts';
import { whyNoRules } from '../rules/plan.ts';
import type { AddressState } from '../state/address-state.ts';
import { planInputFor } from '../state/plan-input.ts';
import { borrowedEntry, serveOn, type Reconcile } from './serve.ts';

/** Where a load balancer is after the step that `planAddress` chose. */
export type AddressResult =
  | { kind: 'served'; state: AddressState; notices: Notice[] }
  /** The old address serves on. `target` is the requested address if we have it, and is kept for the next try. */
  | { kind: 'move blocked'; state: AddressState; target?: AddressState; notices: Notice[] }
  | { kind: 'no address'; notices: Notice[] };

type Acquisition =
  | { kind: 'acquired'; state: AddressState }
  /** The Service asks for an address or for ports that CloudStack cannot give it. */
  | { kind: 'impossible'; notices: Notice[] }
  /** CloudStack refused a moment ago, so it was not asked again. */
  | { kind: 'paused'; refusal: CloudStackError };

type MoveAttempt =
  | { kind: 'served'; state: AddressState; notices: Notice[] }
  | { kind: 'blocked'; target?: AddressState; notices: Notice[] };

/** Gets the first address of a load balancer, and serves the Service on it. */
export async function createOnNewAddress(reconcile: Reconcile): Promise<AddressResult> {
  const acquisition = await acquireAddress(reconcile);
  if (acquisition.kind === 'paused') throw acquisition.refusal;
  if (acquisition.kind === 'impossible') return { kind: 'no address', notices: acquisition.notices };
  await reconcile.records.journal.write(borrowedEntry(reconcile.owner, acquisition.state));
  return { kind: 'served', ...(await serveOn(reconcile, acquisition.state)) };
}

/** Builds the load balancer on the requested address. Until that address can take over, the current one stays up to date. */
export async function moveToRequestedAddress(reconcile: Reconcile, current: AddressState): Promise<AddressResult> {
  const attempt = await attemptMove(reconcile, current).catch(async (error: unknown) => {
    // Serving the old address could overwrite the journal's record of firewall rules that are not tagged yet.
    if (!reconcile.records.journal.entries.opening) await serveOn(reconcile, current);
    throw error;
  });
  if (attempt.kind === 'served') return attempt;
  const { state, notices } = await serveOn(reconcile, current);
  return { kind: 'move blocked', state, target: attempt.target, notices: [...attempt.notices, ...notices] };
}

async function attemptMove(reconcile: Reconcile, current: AddressState): Promise<MoveAttempt> {
  let target: AddressState | undefined;
  try {
    const acquisition = await acquireAddress(reconcile);
    if (acquisition.kind === 'paused') return { kind: 'blocked', notices: [noticeOf(acquisition.refusal)] };
    if (acquisition.kind === 'impossible') return { kind: 'blocked', notices: acquisition.notices };
    target = acquisition.state;
    const { state, notices } = await serveOn(reconcile, target);
    const hasTakenPort = reconcile.records.refusedPorts.on(state.address.id).some(({ isTaken }) => isTaken);
    if (current.rules.length === 0 || (state.rules.length > 0 && !hasTakenPort))
      return { kind: 'served', state, notices };
    const obstacle = addressUnavailable(state.address.ipaddress, 'cannot take every port');
    return { kind: 'blocked', target: state, notices: [obstacle, ...notices] };
  } catch (error) {
    // A request that failed may have left something that only a new read shows, so it must fail the whole reconcile.
    // Any other KnownError comes from one of our own checks, such as that for an address which is not ready.
    if (!(error instanceof KnownError) || error instanceof CloudStackError) throw error;
    return { kind: 'blocked', target, notices: [noticeOf(error)] };
  }
}

/** Gets the address that the Service requests, or any free one. It takes none for a Service that could have no rule on it. */
async function acquireAddress(reconcile: Reconcile): Promise<Acquisition> {
  const { context, owner, service, states, records, attempts } = reconcile;
  const ip = reconcile.desired.requestedIp;
  const input = await planInputFor(reconcile);
  const notices = whyNoRules(input);
  if (notices) return { kind: 'impossible', notices };

  let state = states.find(({ address }) => address.ipaddress === ip);
  if (!state) {
    // The journal has room for one address, so a request for another must wait until the earlier one is settled.
    const pendingIp = attempts.pendingIp(states);
    if (ip && pendingIp && ip !== pendingIp) throw new Error(`the request for ${pendingIp} is not answered yet`);
    const refusal = attempts.recentRefusal();
    if (refusal) return { kind: 'paused', refusal };
    const request = { owner, journal: records.journal, network: input.network };
    state = await attempts.run(() =>
      ip ? context.allocator.acquire(request, ip) : context.allocator.acquireAny(request, publishedIp(service)),
    );
  }
  const why = ip && !state?.rules.length ? whyUnavailable(ip, state?.address, input.network) : undefined;
  return state && !why ? { kind: 'acquired', state } : { kind: 'impossible', notices: why ? [why] : [] };
}
