import { addIcon, PanelWithToolbar, ReactWidget, SidePanel, ToolbarButton } from '@jupyterlab/ui-components';
import type { Message } from '@lumino/messaging';
import React from 'react';

import { dequeIcon } from '../icons';
import type { IViewProps } from '../parts/props';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { Header } from './Header';
import { JobList } from './JobList';
import { QueueList } from './QueueList';
import { Sections } from './Sections';
import { TemplateList } from './TemplateList';

export class Sidebar extends SidePanel {
  constructor(private readonly _props: IViewProps) {
    const sections = new Sections();
    super({ content: sections });
    this.id = 'jp-deque-sidebar';
    this.addClass('jp-deque-Sidebar');
    this.title.icon = dequeIcon;
    this.title.caption = trans.__('Deque');
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', trans.__('Deque'));

    const header = ReactWidget.create(<Header {..._props} />);
    this.header.addWidget(header);
    const add = new ToolbarButton({
      icon: addIcon,
      tooltip: trans.__('New compute template'),
      onClick: () => void _props.commands.execute(CommandIDs.newTemplate)
    });
    this._addSection(trans.__('Compute templates'), <TemplateList {..._props} />, add);
    this._addSection(trans.__('Queues'), <QueueList {..._props} />);
    this._addSection(trans.__('Jobs'), <JobList {..._props} />);
    sections.setRelativeSizes([0.27, 0.25, 0.48]);
  }

  protected onAfterShow(message: Message): void {
    super.onAfterShow(message);
    void this._props.model.connect();
  }

  private _addSection(label: string, view: JSX.Element, button?: ToolbarButton): void {
    const section = new PanelWithToolbar();
    section.title.label = label;
    section.addClass('jp-deque-Section');
    section.addWidget(ReactWidget.create(view));
    if (button) {
      section.toolbar.addItem('add', button);
    }
    this.addWidget(section);
  }
}
