import { ellipsesIcon, MenuSvg, notebookIcon, runIcon } from '@jupyterlab/ui-components';
import type { CommandRegistry } from '@lumino/commands';
import React from 'react';

import { ActionButton } from '../parts/ActionButton';
import { useSnapshot } from '../parts/hooks';
import type { IViewProps } from '../parts/props';
import { computeOf, describeTemplate, gpusOf, isSavedJob } from '../templates';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import type { Template } from '../types';

export function TemplateList({ model, commands }: IViewProps): JSX.Element {
  const { templates } = useSnapshot(model);
  return (
    <ul className="jp-deque-List" aria-label={trans.__('Compute templates')}>
      {templates.map(template => (
        <TemplateRow
          key={template.name}
          template={template}
          gpus={gpusOf(computeOf(template, templates))}
          commands={commands}
        />
      ))}
    </ul>
  );
}

function TemplateRow({
  template,
  gpus,
  commands
}: { template: Template; gpus: number } & Pick<IViewProps, 'commands'>): JSX.Element {
  const { name } = template;
  const [command, Icon, label] = isSavedJob(template)
    ? [CommandIDs.runTemplate, runIcon.react, trans.__('Run %1', name)]
    : [CommandIDs.newNotebook, notebookIcon.react, trans.__('New notebook from %1', name)];
  return (
    <li className="jp-deque-Row jp-deque-TemplateRow" title={describeTemplate(template)}>
      <span className="jp-deque-Tag" data-gpu={gpus > 0}>
        {gpus ? trans.__('GPU') : trans.__('CPU')}
      </span>
      <span className="jp-deque-name">{name}</span>
      <span className="jp-deque-detail">{describeTemplate(template)}</span>
      <span className="jp-deque-figure">{trans.__('%1 free', template.free)}</span>
      <ActionButton
        className="jp-deque-RowAction"
        label={label}
        action={() => commands.execute(command, { name })}
      >
        <Icon tag="span" />
      </ActionButton>
      <button
        type="button"
        className="jp-deque-RowAction"
        aria-haspopup="menu"
        aria-label={trans.__('Actions for %1', name)}
        title={trans.__('Actions for %1', name)}
        onClick={event => {
          const { left, bottom } = event.currentTarget.getBoundingClientRect();
          openTemplateMenu(commands, name, left, bottom);
        }}
      >
        <ellipsesIcon.react tag="span" />
      </button>
    </li>
  );
}

/** Opens a template's menu at a place on the screen. */
function openTemplateMenu(commands: CommandRegistry, name: string, x: number, y: number): void {
  const menu = new MenuSvg({ commands });
  menu.addClass('jp-ThemedContainer');
  for (const command of [
    CommandIDs.newNotebook,
    CommandIDs.launchLab,
    CommandIDs.launchEditor,
    CommandIDs.editTemplate,
    CommandIDs.cloneTemplate,
    CommandIDs.exportTemplate,
    CommandIDs.deleteTemplate
  ]) {
    menu.addItem({ command, args: { name } });
  }
  // A menu closes before it runs the chosen command.
  menu.aboutToClose.connect(() => setTimeout(() => menu.dispose()));
  menu.open(x, y);
}
