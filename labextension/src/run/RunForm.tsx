import React, { useCallback, useEffect, useLayoutEffect, useRef } from 'react';

import { ApiError } from '../api';
import { FieldInput } from '../parts/FieldInput';
import { placeProblems } from '../parts/FieldsForm';
import { useSnapshot } from '../parts/hooks';
import { useAnswer } from '../parts/useAnswer';
import { useList } from '../parts/useList';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';
import { ComputePicker } from './ComputePicker';
import { Draft, EMPTY_DRAFT, kindOfDraft } from './draft';
import { argumentsField, foldedFields, parametersField, RunField, sourceFields, timeFields } from './fields';
import { Parameters } from './Parameters';

interface IRunFormProps {
  model: IDequeModel;
  draft: Draft;
  isRerun: boolean;
  /** To suggest as the main file. */
  files: string[];
  /** The kernels whose Python can run a script: display names by name. */
  kernels: Record<string, string>;
  error: ApiError | null;
  /** The fields that were edited since `error`. */
  edited: string[];
  onChange: (changes: Partial<Draft>) => void;
  /** The form's foot. */
  children: React.ReactNode;
}

export function RunForm({
  model,
  draft,
  isRerun,
  files,
  kernels,
  error,
  edited,
  onChange,
  children
}: IRunFormProps): JSX.Element {
  const { connection, queues } = useSnapshot(model);
  const { answer: environments = [] } = useList(model, 'environments', connection === 'connected');
  const kind = kindOfDraft(draft);
  const defaults = useDefaults(model, kind === 'notebook' && !draft.from ? draft.file.trim() : '');
  const source = sourceFields(draft, files);
  const inputs = [
    ...(kind === 'script' ? [argumentsField()] : []),
    ...(kind === 'notebook' || kind === 'job-file' || draft.parameters ? [parametersField()] : [])
  ];
  const compute: RunField = { path: 'templates', flag: 'template', label: trans.__('Compute') };
  const time = timeFields(queues);
  const folded = foldedFields(
    draft,
    environments.map(({ name }) => name),
    kernels,
    isRerun
  );
  // The most exact path comes first, so that a problem goes beside it.
  const fields = [...source, ...inputs, compute, ...time, ...folded].sort(
    (a, b) => b.path.length - a.path.length
  );
  const { beside, rest } = placeProblems(without(error, edited), fields);

  // What is kept from the last run must not go unseen, also where it comes with a file that is chosen later.
  const filled = folded
    .filter(({ path }) => path !== 'kernel' && draft[path] !== EMPTY_DRAFT[path])
    .map(({ label }) => label.replace(/:.*/, ''))
    .join(', ');
  const more = useRef<HTMLDetailsElement>(null);
  useLayoutEffect(() => {
    if (filled && more.current) {
      more.current.open = true;
    }
  }, [filled]);
  const form = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const alerts = [...(form.current?.querySelectorAll('[role="alert"]') ?? [])];
    alerts.forEach(alert => alert.closest('details')?.setAttribute('open', ''));
    alerts[0]?.scrollIntoView({ block: 'nearest' });
  }, [error]);

  const draw = (field: RunField): JSX.Element => {
    const props = {
      text: draft[field.path],
      problem: beside.get(field),
      onChange: (text: string) => onChange({ [field.path]: text })
    };
    return field.path === 'parameters' && defaults ? (
      <Parameters key={field.path} defaults={defaults} {...props} />
    ) : (
      <FieldInput key={field.path} field={field} controlled {...props} />
    );
  };
  const otherwise = isRerun
    ? trans.__('None picked: as the job had.')
    : kind === 'job-file'
      ? trans.__('None picked: as the file says.')
      : trans.__('None picked: 1 CPU and no GPU.');
  return (
    <div className="jp-deque-Form" data-wide ref={form}>
      <div className="jp-deque-Fields">
        {[...source, ...inputs].map(draw)}
        <ComputePicker {...{ model, draft, otherwise, onChange }} problem={beside.get(compute)} />
        {time.map(draw)}
      </div>
      <details ref={more}>
        <summary data-filled={filled}>{trans.__('More')}</summary>
        <div className="jp-deque-Fields">{folded.map(draw)}</div>
      </details>
      {rest && <p role="alert">{rest}</p>}
      {children}
    </div>
  );
}

/** What was said of a field no longer holds once it is edited. */
function without(error: ApiError | null, edited: string[]): ApiError | null {
  const problems = Object.entries(error?.fields ?? {});
  const left = problems.filter(([path]) => !edited.some(field => `${path}.`.startsWith(`${field}.`)));
  if (!error || left.length === problems.length) {
    return error;
  }
  return left.length ? new ApiError(error.message, error.code, Object.fromEntries(left)) : null;
}

/** A notebook's parameters, if it can be read and has any. */
function useDefaults({ api }: IDequeModel, notebook: string): Record<string, string> | undefined {
  const ask = useCallback(
    async () => ({ notebook, defaults: await api.parameters(notebook) }),
    [api, notebook]
  );
  const { answer } = useAnswer(notebook ? ask : null, null);
  return answer?.notebook === notebook && Object.keys(answer.defaults).length ? answer.defaults : undefined;
}
