/** The controller stops at the first check that fails. To find the rest, a form asks again without what was refused. */
import { ApiError, ISubmission, refusalOf } from '../api';
import { valueAt, Values } from '../parts/fields';

/** No other field is right or wrong because of these. */
const INDEPENDENT =
  /^(name|cron|timezone|time_limit|begin|after|retries|notify|inputs|secrets|bind_mounts|environment\.(requirements|variables)|service\.(replicas|allow))$/;

/** These decide where the file is and how long it may run, so nothing can be judged without them. */
const ESSENTIAL = /^(source|templates|queue)\b/;

/** For the fields that can't be left out. */
export const STAND_INS: Record<string, Record<string, string>> = {
  name: { name: 'unnamed', replace: 'true' },
  cron: { cron: '@daily' },
  timezone: { timezone: 'UTC' }
};

/** The form's field of a path, which may lead on to an item or a variable. */
const fieldOf = (path: string): string =>
  /^((environment|service|distributed|placement|resources|source|tracking)\.)?[^.]*/.exec(path)![0];

function without(submission: ISubmission, fields: string[]): ISubmission {
  const { route, query, request } = structuredClone(submission);
  for (const field of fields) {
    const [key, part] = field.split('.').reverse() as [string, string?];
    delete ((part ? valueAt(request, part) : request) as Values | undefined)?.[key];
    Object.assign(query ?? {}, STAND_INS[field]);
  }
  return { route, query, request };
}

/** `refusal`, with the mistakes that it hides. */
export async function withHiddenMistakes(
  refusal: ApiError,
  submission: ISubmission,
  preview: (submission: ISubmission) => Promise<unknown>
): Promise<ApiError> {
  const found = { ...refusal.fields };
  const leftOut: string[] = [];
  let fresh = Object.keys(found).map(fieldOf);
  while (fresh.length && !fresh.some(field => ESSENTIAL.test(field))) {
    leftOut.push(...fresh);
    const next = await preview(without(submission, leftOut)).then(() => null, refusalOf);
    const problems = Object.entries(next?.fields ?? {}).filter(([path]) => !leftOut.includes(fieldOf(path)));
    // A field may be refused only for want of one that was left out, as a metric is without its sweep.
    const isIntact = leftOut.every(field => INDEPENDENT.test(field));
    for (const [path, message] of problems) {
      if (isIntact || path === 'file' || INDEPENDENT.test(fieldOf(path))) {
        found[path] = message;
      }
    }
    fresh = problems.map(([path]) => fieldOf(path));
  }
  return new ApiError(refusal.message, refusal.code, found);
}
