import { PathExt } from '@jupyterlab/coreutils';
import type { Contents } from '@jupyterlab/services';
import { UUID } from '@lumino/coreutils';
import React, { useLayoutEffect, useRef, useState } from 'react';

import { ApiError, refusalOf } from '../api';
import { FieldInput } from '../parts/FieldInput';
import type { IField } from '../parts/fields';
import { GoToMistake } from '../parts/FieldsForm';
import { Form } from '../parts/FormDialog';
import { unlessEdited } from '../parts/problems';
import { isProgram } from '../run/draft';
import { isSavedJob } from '../templates';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { Flow, Job } from '../types';
import { IStepDraft, mistakesIn, nameOf, namesAfter, yamlOf } from './draft';
import { Graph } from './Graph';

interface IPlace {
  contents: Contents.IManager;
  /** A Jupyter path, where the flow's file goes. */
  folder: string;
  /** The names of the files there. */
  names: string[];
  /** Saves those of these files that have been edited. */
  save: (...paths: string[]) => Promise<void>;
}

interface IDraft {
  file: string;
  steps: IStepDraft[];
}

const newStep = (key: number, after: number[]): IStepDraft => ({
  key,
  name: '',
  file: '',
  args: '',
  template: '',
  after
});

/** Writes a flow's file and submits that, so the flow can be edited, resumed and scheduled like any other. */
export class Builder extends Form<Job | Flow> {
  private _draft: IDraft;
  private _key = UUID.uuid4();
  private _written = '';

  constructor(
    private readonly _model: IDequeModel,
    private readonly _place: IPlace
  ) {
    super();
    let file = 'flow.yaml';
    for (let number = 2; _place.names.includes(file); number++) {
      file = `flow-${number}.yaml`;
    }
    this._draft = { file, steps: [newStep(1, [])] };
  }

  protected async send(): Promise<Job | Flow> {
    const { contents, folder, save } = this._place;
    const { steps } = this._draft;
    const name = this._draft.file.trim();
    const path = PathExt.join(folder, name);
    await save(...steps.map(step => PathExt.join(folder, step.file.trim())));
    const mistakes = { ...(await this._mistakesInFiles()), ...mistakesIn(steps) };
    if (!/^[^/]+\.ya?ml$/i.test(name)) {
      mistakes.saved = trans.__('Give a name that ends in .yaml, without a folder.');
    } else if (path !== this._written && (await contents.get(path, { content: false }).catch(() => null))) {
      mistakes.saved = trans.__('There is such a file already. Give another name.');
    }
    if (Object.keys(mistakes).length) {
      throw new ApiError('', 'invalid', mistakes);
    }
    await contents.save(path, { type: 'file', format: 'text', content: yamlOf(steps) });
    this._written = path;
    return this._model.api.submit({ file: contents.localPath(path) }, this._key);
  }

  /** Each step is tried as a job, since a flow is refused for its first bad step only, and once its file is written. */
  private async _mistakesInFiles(): Promise<Record<string, string>> {
    const { contents, folder } = this._place;
    const found: Record<string, string> = {};
    for (const { key, file: typed, template } of this._draft.steps) {
      const file = /^\s*[/~]/.test(typed)
        ? typed.trim()
        : contents.localPath(PathExt.join(folder, typed.trim()));
      const request = { file, ...(template && { templates: [template] }) };
      const refusal = await this._model.api.preview({ route: 'jobs', request }).then(() => null, refusalOf);
      if (refusal?.fields.file) {
        found[`${key}.file`] = refusal.fields.file;
      }
    }
    return found;
  }

  protected render(): JSX.Element {
    const templates = this._model.snapshot.templates.filter(template => !isSavedJob(template));
    const onChange = (draft: IDraft): void => {
      this._draft = draft;
      this._key = UUID.uuid4();
    };
    return (
      <>
        <Fields
          first={this._draft}
          files={this._place.names.filter(isProgram)}
          computes={templates.map(({ name }) => name)}
          error={this.error}
          onChange={onChange}
        />
        {this.error && <GoToMistake form={this.node} error={this.error} />}
      </>
    );
  }
}

interface IFieldsProps {
  first: IDraft;
  files: string[];
  computes: string[];
  error: ApiError | null;
  onChange: (draft: IDraft) => void;
}

function Fields({ first, files, computes, error, onChange }: IFieldsProps): JSX.Element {
  const [draft, setDraft] = useState(first);
  const [edited, setEdited] = useState<{ since?: ApiError | null; paths: string[] }>({ paths: [] });
  const form = useRef<HTMLDivElement>(null);
  const nextKey = useRef(2);
  const { steps } = draft;
  const paths = edited.since === error ? edited.paths : [];
  const mistakes = unlessEdited(error, paths)?.fields ?? {};
  const change = (changes: Partial<IDraft>, path = ''): void => {
    setDraft({ ...draft, ...changes });
    setEdited({ since: error, paths: [...paths, path] });
    onChange({ ...draft, ...changes });
  };
  const edit = (step: IStepDraft, changes: Partial<IStepDraft>): void =>
    change(
      { steps: steps.map(other => (other === step ? { ...step, ...changes } : other)) },
      String(step.key)
    );
  const input = (step: IStepDraft, field: IField & { path: 'name' | 'file' | 'args' | 'template' }) => (
    <FieldInput
      controlled
      field={field}
      text={step[field.path]}
      problem={mistakes[`${step.key}.${field.path}`]}
      onChange={text => edit(step, { [field.path]: text })}
    />
  );
  const choices = ['', ...computes].map((name): [string, string] => [name, name || trans.__('No template')]);
  const last = steps.at(-1)!;
  // The button that added or removed a step has moved or gone.
  useLayoutEffect(() => {
    if (nextKey.current > 2) {
      form.current?.querySelector<HTMLElement>('fieldset:last-of-type input')?.focus();
    }
  }, [steps.length]);
  const drawn = steps
    .map(step => ({ name: nameOf(step, steps), after: namesAfter(step, steps), after_any: [], step }))
    .filter(({ name }, index, all) => all.findIndex(other => other.name === name) === index);
  const isBesideAField = Object.keys(error?.fields ?? {}).some(path => /^(\d+\.|saved$)/.test(path));
  return (
    <div ref={form} className="jp-deque-Form jp-deque-Builder">
      <Graph
        steps={drawn}
        draw={({ name, step }) => (
          <div className="jp-deque-Step">
            <strong>{name}</strong>
            <small>{[step.file, step.template].filter(Boolean).join(' · ')}</small>
          </div>
        )}
      />
      {steps.map((step, index) => (
        <fieldset key={step.key} aria-label={trans.__('Step %1', index + 1)}>
          {input(step, { path: 'file', label: trans.__('File'), suggestions: files })}
          {input(step, { path: 'template', label: trans.__('Compute'), choices })}
          {input(step, { path: 'args', label: trans.__('Arguments') })}
          {input(step, {
            path: 'name',
            label: trans.__('Name'),
            placeholder: nameOf({ ...step, name: '' }, steps)
          })}
          <div className="jp-deque-Links">
            {index > 0 && <strong>{trans.__('After')}</strong>}
            {steps.slice(0, index).map(other => (
              <FieldInput
                key={other.key}
                controlled
                field={{ path: 'after', kind: 'check', label: nameOf(other, steps) }}
                text={step.after.includes(other.key) ? 'true' : ''}
                onChange={text =>
                  edit(step, {
                    after: [...step.after.filter(key => key !== other.key), ...(text ? [other.key] : [])]
                  })
                }
              />
            ))}
            {steps.length > 1 && (
              <button
                type="button"
                className="jp-deque-Button"
                onClick={() => change({ steps: steps.filter(other => other !== step) })}
              >
                {trans.__('Remove')}
              </button>
            )}
          </div>
        </fieldset>
      ))}
      <button
        type="button"
        className="jp-deque-Button"
        onClick={() => change({ steps: [...steps, newStep(nextKey.current++, [last.key])] })}
      >
        {trans.__('Add a step')}
      </button>
      <FieldInput
        controlled
        field={{
          path: 'saved',
          label: trans.__('Save as'),
          hint: trans.__(
            'Each step finds the outputs of those that it comes after in $DEQUE_INPUTS/NAME. Add sweeps and parameters in this file.'
          )
        }}
        text={draft.file}
        problem={mistakes.saved}
        onChange={file => change({ file }, 'saved')}
      />
      {error && !isBesideAField && <p role="alert">{error.message}</p>}
    </div>
  );
}
