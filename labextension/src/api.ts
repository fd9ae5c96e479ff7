import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';
import { createParser } from 'eventsource-parser';

import { trans } from './translation';
import type {
  App,
  Curves,
  DequeEvent,
  Diff,
  Examined,
  Flow,
  FlowPreview,
  Gpu,
  ICatalog,
  IJobQuery,
  ILogMatches,
  Invitation,
  IRanking,
  RunRequest,
  Job,
  JobCharts,
  NewToken,
  Node,
  OutputFile,
  Preview,
  Problem,
  Schedule,
  Secret,
  Service,
  Share,
  Status,
  Sweep,
  SweepSummary,
  Template,
  Deletion,
  Storage,
  Usage,
  UsageTimeline,
  Viewer
} from './types';
import { reword, rewordAnswer } from './wording/reword';

/** Such a request never starts the controller, and is answered 204 when none runs. */
const BACKGROUND = { 'Deque-Background': '1' };

/** The revision of what does not exist yet. */
const NEW = 'new';

/** A refusal. `code` is the API's own, or `extension_off`, `disconnected` or `not_running`. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly code: string,
    readonly fields: Record<string, string> = {},
    /** The fingerprint of an SSH host that nobody has vouched for yet. */
    readonly hostKey?: string
  ) {
    super(message);
  }
}

/** A refusal that a form shows beside one field. */
export const mistake = (path: string, message: string): ApiError =>
  new ApiError(message, 'invalid', { [path]: message });

/** For a form with one field, whatever the refusal names. */
export const asMistake = (path: string, error: unknown): ApiError =>
  mistake(path, Object.values(refusalOf(error).fields).join(' ') || messageOf(error));

const jupyterIsDown = (): ApiError =>
  new ApiError(
    trans.__('The Jupyter server does not answer. Check that it runs, then try again. Your jobs carry on.'),
    'disconnected'
  );

const controllerIsDown = (): ApiError =>
  new ApiError(
    trans.__('The controller is not running. Start it from the Deque panel, then try again.'),
    'not_running'
  );

export const isNotFound = (error: unknown): boolean => refusalOf(error).code === 'not_found';

export const refusalOf = (error: unknown): ApiError =>
  error instanceof ApiError ? error : new ApiError(messageOf(error), 'error');

export function messageOf(error: unknown): string {
  // JupyterLab's own requests, such as the saving of a file, fail with the browser's words.
  if (error instanceof ServerConnection.NetworkError) {
    return jupyterIsDown().message;
  }
  return error instanceof Error ? error.message : String(error);
}

/** Of a job, a sweep such as `s7`, or a flow such as `f7`. */
const routeOf = (id: number | string): string =>
  `${{ f: 'flows', s: 'sweeps' }[String(id).charAt(0)] ?? 'jobs'}/${id}`;

/** What the form of a job sends, and where to. */
export interface ISubmission {
  route: 'jobs' | `jobs/${number}/rerun` | 'schedules' | 'services';
  /** With `like`, the request has only what differs from the old one, and `unset` the paths to drop. */
  query?: Record<string, string>;
  request: RunRequest;
}

export interface ILogStream {
  /** Where in the log the first chunk starts. */
  offset: number;
  chunks: AsyncIterable<Uint8Array>;
}

/** The only code that talks to the server. What the server says comes out of it in the panel's words. */
export class Api {
  constructor(private readonly _settings: ServerConnection.ISettings) {}

  status(start = false): Promise<Status> {
    return this._json('api/v1/status', { headers: start ? {} : BACKGROUND });
  }

  jobs(query: IJobQuery): Promise<Job[]> {
    return this._read(`jobs?${queryOf(query)}`);
  }

  line(limit: number): Promise<Job[]> {
    return this._read(`line?limit=${limit}`);
  }

  job(id: number): Promise<Job> {
    return this._read(`jobs/${id}`);
  }

  charts(id: number): Promise<JobCharts> {
    return this._read(`jobs/${id}/charts`);
  }

  curves(id: number, points: number): Promise<Curves> {
    return this._read(`jobs/${id}/curves?points=${points}`);
  }

  /** Without `code`, the files are compared only by their digest. */
  diff(first: number, second: number, code: boolean): Promise<Diff> {
    return this._read(`jobs/${first}/diff/${second}?code=${code}`);
  }

  shares(): Promise<Share[]> {
    return this._read('shares');
  }

  share(id: string): Promise<Share> {
    return this._read(`${routeOf(id)}/share`);
  }

  changeShare(id: string, change: { add: string[]; remove: string[] }): Promise<Share> {
    return this._post(`api/v1/${routeOf(id)}/share`, change);
  }

  outputs(id: number): Promise<OutputFile[]> {
    return this._read(`jobs/${id}/outputs`);
  }

  list<K extends keyof ICatalog>(kind: K): Promise<ICatalog[K][]> {
    return this._read(kind);
  }

  show<K extends keyof ICatalog>(kind: K, name: string): Promise<ICatalog[K]> {
    return this._json(pathOf(kind, name), { headers: BACKGROUND });
  }

  /** Creates it, or replaces the given fields, unless it has changed since `revision` was read. */
  set<K extends keyof ICatalog>(kind: K, name: string, fields: object, revision = NEW): Promise<ICatalog[K]> {
    const path = `${pathOf(kind, name)}?${new URLSearchParams({ revision }).toString()}`;
    return this._json(path, { method: 'PUT', body: JSON.stringify(fields) });
  }

  retimeSchedule(name: string, timing: object): Promise<Schedule> {
    return this._json(pathOf('schedules', name), { method: 'PUT', body: JSON.stringify(timing) });
  }

  async changeSchedule(name: string, verb: 'pause' | 'resume' | 'run'): Promise<void> {
    await this._post(`${pathOf('schedules', name)}/${verb}`);
  }

  changeService(name: string, changes: object): Promise<Service> {
    return this._json(pathOf('services', name), { method: 'PATCH', body: JSON.stringify(changes) });
  }

  createServiceToken(name: string): Promise<{ token: string }> {
    return this._post(`${pathOf('services', name)}/tokens`);
  }

  async revokeServiceToken(name: string, id: string): Promise<void> {
    await this._request(`${pathOf('services', name)}/tokens/${encodeURIComponent(id)}`, { method: 'DELETE' });
  }

  /** Its `url` signs this browser in to the app, once. */
  appTicket(app: App): Promise<{ url: string; origin: string }> {
    return this._post('api/v1/app-tickets', { ...app, from_host: location.hostname });
  }

  /** An address here that leads to the app, with a new ticket each time. */
  appUrl(app: App): string {
    return this._url(`open?${queryOf(app)}`);
  }

  /** One's own VS Code, under this server's origin. */
  editorUrl(id: number): string {
    return new URL(this._url(`editors/${id}/`), location.href).href;
  }

  setSecret(name: string, value: unknown): Promise<Secret & { warnings: string[] }> {
    return this._json(pathOf('secrets', name), { method: 'PUT', body: JSON.stringify({ value }) });
  }

  async delete(kind: keyof ICatalog, name: string, query: object = {}): Promise<void> {
    await this._request(`${pathOf(kind, name)}?${queryOf(query)}`, { method: 'DELETE' });
  }

  cloneTemplate(name: string, newName: string): Promise<Template> {
    return this._post(`${pathOf('templates', name)}/clone`, { name: newName });
  }

  resetTemplate(name: string): Promise<Template> {
    return this._post(`${pathOf('templates', name)}/reset`);
  }

  exportTemplate(name: string): Promise<{ text: string; revision: string }> {
    return this._json(`${pathOf('templates', name)}/export`, {});
  }

  templateNotebook(name: string): Promise<{ metadata: { kernelspec?: object } }> {
    return this._json(`${pathOf('templates', name)}/notebook`, {});
  }

  health(kind: 'nodes' | 'pools', name: string): Promise<Examined> {
    return this._json(`${pathOf(kind, name)}/health`, { headers: BACKGROUND });
  }

  async operate(
    kind: 'nodes' | 'pools' | 'spark-clusters',
    name: string,
    verb: 'check' | 'check?gpu=1' | 'drain' | 'resume'
  ): Promise<void> {
    await this._post(`${pathOf(kind, name)}/${verb}`);
  }

  /** Resolves when the node has joined, which takes minutes. */
  addOverSsh(request: object): Promise<Node & { warnings: string[] }> {
    return this._post('ssh/nodes', request);
  }

  invite(request: object): Promise<Invitation> {
    return this._post('api/v1/invitations', request);
  }

  createToken(request: object): Promise<NewToken> {
    return this._post('api/v1/tokens', request);
  }

  storage(): Promise<Storage> {
    return this._read('storage');
  }

  deleteOlder(age: string, dryRun: boolean): Promise<Deletion> {
    return this._post('api/v1/deletions', { older_than: age, dry_run: dryRun });
  }

  /** By user. An empty `since` is from the beginning. */
  usage(since: string): Promise<Usage[]> {
    return this._read(`usage?by=user&since=${since}`);
  }

  usageTimeline(since: string): Promise<UsageTimeline> {
    return this._read(`usage/timeline?since=${since}`);
  }

  gpus(): Promise<Gpu[]> {
    return this._read('gpus');
  }

  /** Sending the same `key` again gives the same job, so a lost answer can be retried. Of a sweep, the first job. */
  submit(request: RunRequest, key: string): Promise<Job | Flow> {
    return this._submit('jobs', request, key);
  }

  send<T>({ route, query, request }: ISubmission, key: string): Promise<T> {
    return this._submit(route, request, key, query);
  }

  /** What would come of sending it. Of a flow, that of its first step. */
  async preview({ route, query, request }: ISubmission): Promise<Preview & { steps?: number }> {
    const path = route === 'jobs' ? '' : `/${route}?${new URLSearchParams(query).toString()}`;
    const answer = await this._post<Preview | FlowPreview>(`api/v1/previews${path}`, request);
    if (!('steps' in answer)) {
      return answer;
    }
    const steps = Object.values(answer.steps);
    return { ...steps[0]!, steps: steps.length, warnings: answer.warnings, when: answer.when };
  }

  change(
    id: number,
    verb: 'cancel' | 'extend' | 'hold' | 'move' | 'release' | 'requeue' | 'resume' | 'suspend',
    details = {}
  ): Promise<Job> {
    return this._post(`api/v1/jobs/${id}/${verb}`, details);
  }

  /** These, or else the latest. */
  sweeps(ids?: number[]): Promise<SweepSummary[]> {
    return this._read(ids ? `sweeps?ids=${ids.join()}` : 'sweeps');
  }

  sweep(id: number, ranking: IRanking = {}): Promise<Sweep> {
    return this._read(`sweeps/${id}?${queryOf(ranking)}`);
  }

  cancelSweep(id: number): Promise<Sweep> {
    return this._post(`api/v1/sweeps/${id}/cancel`);
  }

  flows(ids: number[]): Promise<Flow[]> {
    return this._read(`flows?ids=${ids.join()}`);
  }

  flow(id: number): Promise<Flow> {
    return this._read(`flows/${id}`);
  }

  changeFlow(id: number, verb: 'cancel' | 'release'): Promise<Flow> {
    return this._post(`api/v1/flows/${id}/${verb}`);
  }

  /** A job, or all the jobs of a sweep or a flow. */
  async deleteJobs(id: number | string): Promise<void> {
    await this._request(`api/v1/${routeOf(id)}`, { method: 'DELETE' });
  }

  /** A job, a sweep or a flow. A new sweep has the id of its first job. */
  rerun(id: number | string, changes: object = {}): Promise<{ id: number }> {
    return this._submit(`${routeOf(id)}/rerun`, changes);
  }

  /** Stores the request as a saved job. */
  saveJob(name: string, request: RunRequest): Promise<Template> {
    return this._post(`saved-jobs/${encodeURIComponent(name)}`, request);
  }

  /** A notebook's parameters, each with its default as it would be typed. */
  parameters(file: string): Promise<Record<string, string>> {
    return this._post('workspace/parameters', { file });
  }

  /** Refuses a repository that can't be reached, or that lacks the ref or the file. */
  async checkRepository(place: { git: string; ref: string; file: string }): Promise<void> {
    await this._post('workspace/repository', place);
  }

  /** Resolves when it can be loaded. `elsewhere`: its address leads to the team's server. */
  startViewer(tool: Viewer, ids: string): Promise<{ elsewhere: boolean }> {
    return this._post(`viewers/${tool}/${ids}:start`);
  }

  viewerUrl(tool: Viewer, ids: string): string {
    return this._url(`viewers/${tool}/${ids}/`);
  }

  dashboardUrl(id: number): string {
    return this._url(`dashboards/${id}/`);
  }

  /** Copies an output into the workspace, over none of the Jupyter paths in `keep`, and gives the copy's. */
  copyOutput(job: number, path: string, keep: string[]): Promise<{ path: string; is_text: boolean }> {
    return this._post('workspace/outputs', { job, path, keep });
  }

  /** The same for the output of which `path` is a copy. */
  async renewCopy(job: number, path: string, keep: string[]): Promise<string> {
    return (await this._post<{ path: string }>('workspace/copies', { job, path, keep })).path;
  }

  /** Copies a sample into the workspace, and gives its Jupyter path. */
  async copySample(name: string): Promise<string> {
    return (await this._post<{ path: string }>('workspace/samples', { name })).path;
  }

  codeUrl(id: number): string {
    return this._url(`api/v1/jobs/${id}/code`);
  }

  outputUrl(id: number, path: string): string {
    return this._url(`api/v1/jobs/${id}/outputs/${URLExt.encodeParts(path)}`);
  }

  /** Resolves when the stream ends. */
  async followEvents(
    after: number,
    signal: AbortSignal,
    onEvent: (event: DequeEvent) => void
  ): Promise<void> {
    const response = await this._request(`api/v1/events?after=${after}`, { headers: BACKGROUND, signal });
    const parser = createParser({ onEvent: ({ data }) => onEvent(JSON.parse(data) as DequeEvent) });
    const decoder = new TextDecoder();
    for await (const chunk of this._chunksOf(response)) {
      parser.feed(decoder.decode(chunk, { stream: true }));
    }
  }

  /** It starts so many lines from the end. The chunks end when the job has. An empty `rank` is all, merged. */
  async followLog(id: number, rank: string, lines: number, signal: AbortSignal): Promise<ILogStream> {
    const path = `api/v1/jobs/${id}/logs?${queryOf({ lines, rank, follow: 1 })}`;
    const response = await this._request(path, { headers: BACKGROUND, signal });
    return { offset: Number(response.headers.get('Deque-Log-Offset')), chunks: this._chunksOf(response) };
  }

  searchLog(id: number, rank: string, text: string, signal: AbortSignal): Promise<ILogMatches> {
    return this._json(`logs/${id}/matches?${queryOf({ text, rank })}`, { signal });
  }

  logUrl(id: number, rank: string): string {
    return this._url(`api/v1/jobs/${id}/logs?${queryOf({ rank })}`);
  }

  /** The base URL at which the server extension serves a job's JupyterLab. */
  labPath(id: number | '{id}'): string {
    return `${new URL(this._url('jobs/'), location.href).pathname}${id}/`;
  }

  /** Where the browser finds a job's JupyterLab: through this server if it was launched for that, else directly. */
  labUrl({ id, url }: Job): string | undefined {
    // The job itself reports it, so it is not trusted to be a web address.
    const path = url?.match(/^http:\/\/127\.0\.0\.1:\d+(\/.*)$/)?.[1];
    if (url && path) {
      return path.startsWith(this.labPath(id))
        ? new URL(path, new URL(this._url(''), location.href)).href
        : url;
    }
    return undefined;
  }

  /** In brief, since a large sweep's jobs in full would take seconds. */
  private async _submit<T>(path: string, body: object, key?: string, query = {}): Promise<T> {
    const headers: HeadersInit = key ? { 'Idempotency-Key': key } : {};
    const search = new URLSearchParams({ ...query, brief: '1' }).toString();
    const answer = await this._post<T | [T, ...unknown[]]>(`api/v1/${path}?${search}`, body, headers);
    return Array.isArray(answer) ? answer[0] : answer;
  }

  private _url(path: string): string {
    return `${this._settings.baseUrl.replace(/\/$/, '')}/deque/${path}`;
  }

  private _read<T>(path: string): Promise<T> {
    return this._json(`api/v1/${path}`, { headers: BACKGROUND });
  }

  private _post<T>(path: string, body: object = {}, headers: HeadersInit = {}): Promise<T> {
    return this._json(path, { method: 'POST', body: JSON.stringify(body), headers });
  }

  private async _json<T>(path: string, init: RequestInit): Promise<T> {
    const response = await this._request(path, init);
    return rewordAnswer(await response.json().catch(() => this._brokeOff())) as T;
  }

  private async *_chunksOf(response: Response): AsyncIterable<Uint8Array> {
    const reader = response.body!.getReader();
    const read = (): ReturnType<typeof reader.read> =>
      reader
        .read()
        .catch((error: Error) => (error.name === 'AbortError' ? Promise.reject(error) : this._brokeOff()));
    for (let next = await read(); !next.done; next = await read()) {
      yield next.value;
    }
  }

  /** An answer that breaks off looks the same whichever server has gone, so another request finds that out. */
  private async _brokeOff(): Promise<never> {
    await this._request('api/v1/status', { headers: BACKGROUND });
    throw new ApiError(trans.__('The answer from Jupyter broke off. Try again.'), 'disconnected');
  }

  private async _request(path: string, init: RequestInit): Promise<Response> {
    const background = init.headers === BACKGROUND;
    let response: Response;
    try {
      response = await ServerConnection.makeRequest(this._url(path), init, this._settings);
    } catch {
      throw jupyterIsDown();
    }
    if (response.status === 204 && background) {
      throw controllerIsDown();
    }
    if (!response.ok) {
      throw await refusal(response);
    }
    return response;
  }
}

const queryOf = (values: object): string =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();

const pathOf = (kind: keyof ICatalog, name: string): string => `api/v1/${kind}/${encodeURIComponent(name)}`;

async function refusal(response: Response): Promise<ApiError> {
  const problem = (await response.json().catch(() => ({}))) as Partial<Problem & { host_key: string }>;
  // Deque's own errors always carry a code, so a 404 without one is Jupyter's.
  if (response.status === 404 && !problem.code) {
    return new ApiError(
      "Deque's server extension is off. The Deque panel says how to turn it on.",
      'extension_off'
    );
  }
  if (!problem.code && response.status >= 502) {
    return jupyterIsDown(); // a proxy or a Hub answers in its place
  }
  const message = problem.message || `The Jupyter server answered ${response.status} ${response.statusText}.`;
  const fields = Object.entries(problem.fields ?? {}).map(([path, text]) => [path, reword(text)] as const);
  return new ApiError(
    reword(message),
    problem.code ?? 'disconnected',
    Object.fromEntries(fields),
    problem.host_key
  );
}
