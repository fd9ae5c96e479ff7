import { PanelWithToolbar, ReactWidget, SidePanel } from '@jupyterlab/ui-components';
import type { Message } from '@lumino/messaging';
import type { AccordionPanel } from '@lumino/widgets';
import React from 'react';

import { dequeIcon } from '../icons';
import type { IViewProps } from '../parts/props';
import { trans } from '../translation';
import { Header } from './Header';
import { JobList } from './JobList';
import { QueueList } from './QueueList';
import { TemplateList } from './TemplateList';

export class Sidebar extends SidePanel {
  constructor(private readonly _props: IViewProps) {
    super();
    this.id = 'jp-deque-sidebar';
    this.addClass('jp-deque-Sidebar');
    this.title.icon = dequeIcon;
    this.title.caption = trans.__('Deque');
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', trans.__('Deque'));

    const header = ReactWidget.create(<Header {..._props} />);
    this.header.addWidget(header);
    this._addSection(trans.__('Compute templates'), <TemplateList {..._props} />);
    this._addSection(trans.__('Queues'), <QueueList {..._props} />);
    this._addSection(trans.__('Jobs'), <JobList {..._props} />);
    (this.content as AccordionPanel).setRelativeSizes([2.2, 0.8, 7]);
  }

  protected onAfterShow(message: Message): void {
    super.onAfterShow(message);
    void this._props.model.connect();
  }

  private _addSection(label: string, view: JSX.Element): void {
    const section = new PanelWithToolbar();
    section.title.label = label;
    section.addClass('jp-deque-Section');
    section.addWidget(ReactWidget.create(view));
    this.addWidget(section);
  }
}
