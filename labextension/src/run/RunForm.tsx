import React, { useId } from 'react';

import type { ApiError } from '../api';
import { useSnapshot } from '../parts/hooks';
import { describeTemplate } from '../templates';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';

/** What is typed, by the name of the spec's field. */
export interface IDraft {
  name: string;
  templates: string;
  time_limit: string;
  kernel: string;
  args: string;
  parameters: string;
}

export interface IRunFormProps {
  model: IDequeModel;
  draft: IDraft;
  isNotebook: boolean;
  /** The kernels whose Python can run a script: display names by name. */
  kernels: Record<string, string>;
  error: ApiError | null;
  onChange: (changes: Partial<IDraft>) => void;
}

type Control = React.ChangeEvent<HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement>;

export function RunForm({ model, draft, isNotebook, kernels, error, onChange }: IRunFormProps): JSX.Element {
  const { templates } = useSnapshot(model);
  const formId = useId();
  const unplaced = new Map(Object.entries(error?.fields ?? {}));

  const field = (
    name: keyof IDraft,
    label: string,
    draw: (props: object) => JSX.Element,
    hint = ''
  ): JSX.Element => {
    const paths = [...unplaced.keys()].filter(path => path.split('.')[0] === name);
    const problem = paths.map(path => unplaced.get(path)).join(' ');
    paths.forEach(path => unplaced.delete(path));
    const id = `${formId}-${name}`;
    return (
      <div className="jp-deque-Field">
        <label htmlFor={id}>{label}</label>
        {draw({
          id,
          defaultValue: name === 'templates' ? undefined : draft[name],
          spellCheck: false,
          'aria-invalid': Boolean(problem),
          'aria-describedby': `${id}-note`,
          onChange: (event: Control) => onChange({ [name]: event.target.value })
        })}
        <small id={`${id}-note`} role={problem ? 'alert' : undefined}>
          {problem || hint}
        </small>
      </div>
    );
  };

  const fields = (
    <>
      {field('name', trans.__('Name'), props => (
        <input {...props} />
      ))}
      {field('templates', trans.__('Compute template'), props => (
        <select {...props} value={draft.templates}>
          {templates.map(template => (
            <option key={template.name} value={template.name}>
              {[template.name, describeTemplate(template), trans.__('%1 free', template.free)]
                .filter(Boolean)
                .join(' · ')}
            </option>
          ))}
        </select>
      ))}
      {field(
        'time_limit',
        trans.__('Time limit'),
        props => (
          <input {...props} placeholder={trans.__('Default')} />
        ),
        trans.__('Such as 30m, 2h or 1d. The job is stopped when it is up.')
      )}
      {isNotebook
        ? field(
            'parameters',
            trans.__('Parameters'),
            props => <textarea {...props} rows={3} />,
            trans.__('One NAME=VALUE a line, to override the “parameters” cell.')
          )
        : field(
            'args',
            trans.__('Arguments'),
            props => <input {...props} />,
            trans.__('As you would type them in a shell.')
          )}
      {!isNotebook &&
        Object.keys(kernels).length > 1 &&
        field('kernel', trans.__('Python of the kernel'), props => (
          <select {...props}>
            {Object.entries(kernels).map(([name, label]) => (
              <option key={name} value={name}>
                {label}
              </option>
            ))}
          </select>
        ))}
    </>
  );
  const allPlaced = Object.keys(error?.fields ?? {}).length > 0 && !unplaced.size;
  return (
    <div className="jp-deque-RunForm">
      {fields}
      {error && !allPlaced && <p role="alert">{error.message}</p>}
    </div>
  );
}
