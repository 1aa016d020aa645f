# ruff: noqa: E501, RUF001
"""The same few sentences in several languages, written by a model, on which an export is tried.

A line has a sentence with two things in brackets, and after a bar a question that it answers.
"""

SENTENCES = {
    "en": """
[Marie Curie] was born in [Warsaw] in 1867. | Where was Marie Curie born?
She moved to [Paris], where she and her husband discovered [radium]. | What did they discover?
The old [mill] by the river is built of [stone], and its roof is new. | What is the mill built of?
The [miller] bought the [house] last year, and he still lives in it with his daughter. | Who bought the house?
The [food] at the [hotel] was excellent, and we loved our room. | How was the food?
[Siemens] opened a factory in [China] in March, and it employs 4,000 people there. | How many people does it employ?
The [doctor] told the woman that her fever was caused by an [infection]. | What caused the fever?
This [film] is far too long, and the [story] is terrible. | What is too long?
[Mozart] wrote many of his operas in [Vienna], where he died in 1791. | When did Mozart die?
The [train] to [Berlin] was two hours late, and nobody helped us. | How late was the train?
The [United Nations] said on Monday that the price of [oil] had fallen by 5%. | When did the United Nations say that?
The [children] put their books into a [box] and carried it to the school. | Where did the children put their books?
[Brazil] won the final against [Italy], and its players were very happy. | Who won the final?
I cannot open my [account], so please send me a new [password]. | What should be sent?
""",
    "de": """
[Marie Curie] wurde 1867 in [Warschau] geboren. | Wo wurde Marie Curie geboren?
Sie zog nach [Paris], wo sie mit ihrem Mann das [Radium] entdeckte. | Was entdeckten sie?
Die alte [Mühle] am Fluss ist aus [Stein] gebaut, und ihr Dach ist neu. | Woraus ist die Mühle gebaut?
Der [Müller] kaufte das [Haus] im letzten Jahr, und er wohnt dort noch mit seiner Tochter. | Wer kaufte das Haus?
Das [Essen] im [Hotel] war ausgezeichnet, und unser Zimmer hat uns sehr gefallen. | Wie war das Essen?
[Siemens] eröffnete im März eine Fabrik in [China] und beschäftigt dort 4000 Menschen. | Wie viele Menschen arbeiten dort?
Der [Arzt] sagte der Frau, dass ihr Fieber von einer [Infektion] komme. | Woher kam das Fieber?
Dieser [Film] ist viel zu lang, und die [Geschichte] ist schrecklich. | Was ist zu lang?
[Mozart] schrieb viele seiner Opern in [Wien], wo er 1791 starb. | Wann starb Mozart?
Der [Zug] nach [Berlin] kam zwei Stunden zu spät, und niemand half uns. | Wie viel zu spät kam der Zug?
Die [Vereinten Nationen] sagten am Montag, der Preis für [Öl] sei um 5 % gefallen. | Wann sagten sie das?
Die [Kinder] legten ihre Bücher in eine [Kiste] und trugen sie zur Schule. | Wohin legten die Kinder ihre Bücher?
[Brasilien] gewann das Finale gegen [Italien], und seine Spieler waren sehr glücklich. | Wer gewann das Finale?
Ich kann mein [Konto] nicht öffnen, bitte schicken Sie mir ein neues [Passwort]. | Was soll geschickt werden?
""",
    "fr": """
[Marie Curie] est née à [Varsovie] en 1867. | Où est née Marie Curie ?
Elle est partie à [Paris], où elle a découvert le [radium] avec son mari. | Qu'ont-ils découvert ?
Le vieux [moulin] près de la rivière est construit en [pierre], et son toit est neuf. | En quoi le moulin est-il construit ?
Le [meunier] a acheté la [maison] l'an dernier, et il y vit encore avec sa fille. | Qui a acheté la maison ?
La [cuisine] de cet [hôtel] était excellente, et nous avons adoré notre chambre. | Comment était la cuisine ?
[Siemens] a ouvert une usine en [Chine] en mars, et y emploie 4000 personnes. | Combien de personnes y travaillent ?
Le [médecin] a dit à la femme que sa fièvre venait d'une [infection]. | D'où venait la fièvre ?
Ce [film] est beaucoup trop long, et son [histoire] est très mauvaise. | Qu'est-ce qui est trop long ?
[Mozart] a écrit plusieurs de ses opéras à [Vienne], où il est mort en 1791. | Quand Mozart est-il mort ?
Le [train] pour [Berlin] avait deux heures de retard, et personne ne nous a aidés. | Quel était le retard du train ?
Les [Nations unies] ont dit lundi que le prix du [pétrole] avait baissé de 5 %. | Quand l'ont-elles dit ?
Les [enfants] ont mis leurs livres dans une [boîte] et l'ont portée à l'école. | Où ont-ils mis leurs livres ?
Le [Brésil] a gagné la finale contre l'[Italie], et ses joueurs étaient très heureux. | Qui a gagné la finale ?
Je ne peux pas ouvrir mon [compte], merci de m'envoyer un nouveau [mot de passe]. | Que faut-il envoyer ?
""",
    "es": """
[Marie Curie] nació en [Varsovia] en 1867. | ¿Dónde nació Marie Curie?
Ella se fue a [París], donde descubrió el [radio] con su marido. | ¿Qué descubrieron?
El viejo [molino] junto al río está hecho de [piedra], y su tejado es nuevo. | ¿De qué está hecho el molino?
El [molinero] compró la [casa] el año pasado, y todavía vive en ella con su hija. | ¿Quién compró la casa?
La [comida] del [hotel] era excelente, y nos encantó nuestra habitación. | ¿Cómo era la comida?
[Siemens] abrió una fábrica en [China] en marzo, y allí emplea a 4000 personas. | ¿A cuántas personas emplea?
El [médico] le dijo a la mujer que su fiebre se debía a una [infección]. | ¿A qué se debía la fiebre?
Esta [película] es demasiado larga, y la [historia] es terrible. | ¿Qué es demasiado largo?
[Mozart] escribió muchas de sus óperas en [Viena], donde murió en 1791. | ¿Cuándo murió Mozart?
El [tren] a [Berlín] llegó dos horas tarde, y nadie nos ayudó. | ¿Cuánto se retrasó el tren?
Las [Naciones Unidas] dijeron el lunes que el precio del [petróleo] había bajado un 5 %. | ¿Cuándo lo dijeron?
Los [niños] pusieron sus libros en una [caja] y la llevaron a la escuela. | ¿Dónde pusieron sus libros?
[Brasil] ganó la final contra [Italia], y sus jugadores estaban muy felices. | ¿Quién ganó la final?
No puedo abrir mi [cuenta], así que por favor envíenme una nueva [contraseña]. | ¿Qué hay que enviar?
""",
    "it": """
[Marie Curie] nacque a [Varsavia] nel 1867. | Dove nacque Marie Curie?
Lei si trasferì a [Parigi], dove scoprì il [radio] con suo marito. | Che cosa scoprirono?
Il vecchio [mulino] sul fiume è costruito in [pietra], e il suo tetto è nuovo. | Di che cosa è fatto il mulino?
Il [mugnaio] ha comprato la [casa] lo scorso anno, e ci vive ancora con sua figlia. | Chi ha comprato la casa?
Il [cibo] in questo [albergo] era ottimo, e la nostra camera ci è piaciuta molto. | Com'era il cibo?
[Siemens] ha aperto una fabbrica in [Cina] a marzo, e vi impiega 4000 persone. | Quante persone impiega?
Il [medico] ha detto alla donna che la sua febbre era causata da una grave [infezione]. | Che cosa ha causato la febbre?
Questo [film] è troppo lungo, e la [storia] è terribile. | Che cosa è troppo lungo?
[Mozart] scrisse molte delle sue opere a [Vienna], dove morì nel 1791. | Quando morì Mozart?
Il [treno] per [Berlino] aveva due ore di ritardo, e nessuno ci ha aiutato. | Quanto ritardo aveva il treno?
Le [Nazioni Unite] hanno detto lunedì che il prezzo del [petrolio] era sceso del 5%. | Quando lo hanno detto?
I [bambini] hanno messo i loro libri in una [scatola] e l'hanno portata a scuola. | Dove hanno messo i libri?
Il [Brasile] ha vinto la finale contro l'[Italia], e i suoi giocatori erano molto felici. | Chi ha vinto la finale?
Non riesco ad aprire il mio [conto], per favore mandatemi una nuova [password]. | Che cosa bisogna mandare?
""",
    "pt": """
[Marie Curie] nasceu em [Varsóvia] em 1867. | Onde nasceu Marie Curie?
Ela foi para [Paris], onde descobriu o [rádio] com o seu marido. | O que eles descobriram?
O velho [moinho] junto ao rio é feito de [pedra], e o seu telhado é novo. | De que é feito o moinho?
O [moleiro] comprou a [casa] no ano passado, e ele ainda vive nela com a sua filha. | Quem comprou a casa?
A [comida] do [hotel] era excelente, e gostamos muito do nosso quarto. | Como era a comida?
A [Siemens] abriu uma fábrica na [China] em março, e emprega lá 4000 pessoas. | Quantas pessoas ela emprega?
O [médico] disse à mulher que a sua febre era causada por uma [infecção]. | O que causou a febre?
Este [filme] é longo demais, e a [história] é terrível. | O que é longo demais?
[Mozart] escreveu muitas das suas óperas em [Viena], onde morreu em 1791. | Quando morreu Mozart?
O [trem] para [Berlim] chegou com duas horas de atraso, e ninguém nos ajudou. | Qual foi o atraso do trem?
As [Nações Unidas] disseram na segunda-feira que o preço do [petróleo] caiu 5%. | Quando disseram isso?
As [crianças] colocaram os seus livros numa [caixa] e a levaram para a escola. | Onde colocaram os livros?
O [Brasil] venceu a final contra a [Itália], e os seus jogadores ficaram muito felizes. | Quem venceu a final?
Não consigo abrir a minha [conta], por favor enviem uma nova [senha]. | O que deve ser enviado?
""",
    "nl": """
[Marie Curie] werd in 1867 in [Warschau] geboren. | Waar werd Marie Curie geboren?
Zij verhuisde naar [Parijs], waar ze met haar man het [radium] ontdekte. | Wat ontdekten zij?
De oude [molen] aan de rivier is van [steen] gebouwd, en zijn dak is nieuw. | Waarvan is de molen gebouwd?
De [molenaar] kocht het [huis] vorig jaar, en hij woont er nog met zijn dochter. | Wie kocht het huis?
Het [eten] in het [hotel] was uitstekend, en we vonden onze kamer prachtig. | Hoe was het eten?
[Siemens] opende in maart een fabriek in [China] en heeft daar 4000 mensen in dienst. | Hoeveel mensen werken daar?
De [dokter] vertelde de vrouw dat haar koorts door een [infectie] kwam. | Waardoor kwam de koorts?
Deze [film] is veel te lang, en het [verhaal] is vreselijk. | Wat is te lang?
[Mozart] schreef veel van zijn werken in [Wenen], waar hij in 1791 stierf. | Wanneer stierf Mozart?
De [trein] naar [Berlijn] was twee uur te laat, en niemand hielp ons. | Hoeveel te laat was de trein?
De [Verenigde Naties] zeiden maandag dat de prijs van [olie] met 5% was gedaald. | Wanneer zeiden zij dat?
De [kinderen] deden hun boeken in een [doos] en droegen die naar school. | Waarin deden de kinderen hun boeken?
[Brazilië] won de finale tegen [Italië], en zijn spelers waren erg blij. | Wie won de finale?
Ik kan mijn [rekening] niet openen, dus stuur mij een nieuw [wachtwoord]. | Wat moet er gestuurd worden?
""",
    "ru": """
[Мария Кюри] родилась в [Варшаве] в 1867 году. | Где родилась Мария Кюри?
Она переехала в [Париж], где вместе со своим мужем открыла [радий]. | Что они открыли?
Старая [мельница] у реки построена из [камня], а её крыша новая. | Из чего построена мельница?
[Мельник] купил этот [дом] в прошлом году, и он до сих пор живёт в нём со своей дочерью. | Кто купил дом?
[Еда] в [гостинице] была отличной, и нам очень понравился наш номер. | Какой была еда?
Компания [Siemens] открыла в марте завод в [Китае], и там работает 4000 человек. | Сколько человек там работает?
[Врач] сказал женщине, что причина её температуры — [инфекция]. | Что было причиной температуры?
Этот [фильм] слишком длинный, а его [сюжет] очень плохой. | Что слишком длинное?
[Моцарт] написал многие из своих опер в [Вене], где он умер в 1791 году. | Когда умер Моцарт?
[Поезд] в [Берлин] опоздал на два часа, и никто нам не помог. | На сколько опоздал поезд?
[ООН] заявила в понедельник, что цена на [нефть] упала на 5%. | Когда ООН это заявила?
[Дети] положили свои книги в [ящик] и отнесли его в школу. | Куда дети положили книги?
[Бразилия] выиграла финал у [Италии], и её игроки были очень рады. | Кто выиграл финал?
Я не могу открыть свой [счёт], поэтому пришлите мне новый [пароль]. | Что нужно прислать?
""",
    "ar": """
ولدت [ماري كوري] في [وارسو] عام 1867. | أين ولدت ماري كوري؟
انتقلت إلى [باريس] حيث اكتشفت مع زوجها [الراديوم]. | ماذا اكتشفت مع زوجها؟
بنيت [الطاحونة] القديمة قرب النهر من [الحجر]، وسقفها جديد. | من أي شيء بنيت الطاحونة؟
اشترى [الرجل] هذا [البيت] في العام الماضي، وهو ما زال يعيش فيه مع ابنته. | من اشترى البيت؟
كان [الطعام] في [الفندق] ممتازا، وكانت الغرفة جميلة جدا. | كيف كان الطعام؟
افتتحت شركة [سيمنز] مصنعا في [الصين] في مارس، ويعمل فيه 4000 شخص. | كم شخصا يعمل في المصنع؟
قال [الطبيب] للمرأة إن سبب الحمى هو [العدوى]. | ما سبب الحمى؟
هذا [الفيلم] طويل جدا، كما أن [القصة] سيئة. | ما هو الطويل جدا؟
كتب [موزارت] الكثير من أعماله في [فيينا] حيث توفي عام 1791. | متى توفي موزارت؟
تأخر [القطار] إلى [برلين] ساعتين، ولم يساعدنا أحد. | كم تأخر القطار؟
قالت [الأمم المتحدة] يوم الاثنين إن سعر [النفط] انخفض بنسبة 5%. | متى قالت الأمم المتحدة ذلك؟
وضع [الأطفال] الكتب في [صندوق] ثم حملوه إلى المدرسة. | أين وضع الأطفال الكتب؟
فازت [البرازيل] على [إيطاليا] في المباراة النهائية، وكان اللاعبون سعداء. | من فاز في المباراة النهائية؟
لا أستطيع فتح [حسابي]، لذلك أرجو إرسال [كلمة مرور] جديدة. | ماذا يجب أن يرسل؟
""",
    "zh": """
[居里夫人]于1867年出生在[华沙]。 | 居里夫人出生在哪里？
她后来搬到[巴黎]，在那里和她的丈夫一起发现了[镭]。 | 他们发现了什么？
河边的老[磨坊]是用[石头]建的，它的屋顶是新的。 | 磨坊是用什么建的？
那位[老人]去年买了这座[房子]，他现在还和他的女儿住在里面。 | 谁买了这座房子？
这家[酒店]的[饭菜]非常好，我们也很喜欢我们的房间。 | 饭菜怎么样？
[西门子]三月在[中国]开了一家工厂，它在那里有4000名员工。 | 它在那里有多少员工？
[医生]告诉那位女士，她的发烧是[感染]引起的。 | 发烧是什么引起的？
这部[电影]太长了，而且[故事]很差。 | 什么太长了？
[莫扎特]在[维也纳]写了他的许多歌剧，1791年他在那里去世。 | 莫扎特是哪一年去世的？
去[柏林]的[火车]晚了两个小时，没有人帮助我们。 | 火车晚了多久？
[联合国]星期一表示，[石油]价格下降了5%。 | 联合国是什么时候表示的？
[孩子们]把他们的书放进一个[箱子]，然后把它搬到学校。 | 孩子们把书放在哪里？
[巴西]在决赛中战胜了[意大利]，它的球员非常高兴。 | 谁赢了决赛？
我打不开我的[账户]，请给我发一个新的[密码]。 | 应该发什么？
""",
    "ja": """
[マリー・キュリー]は1867年に[ワルシャワ]で生まれた。 | キュリーはどこで生まれたか。
彼女は[パリ]に移り、そこで夫とともに[ラジウム]を発見した。 | 二人は何を発見したか。
川のそばの古い[小屋]は[石]でできていて、その屋根は新しい。 | 小屋は何でできているか。
その[老人]は去年この[家]を買い、彼は今も娘とそこに住んでいる。 | 誰が家を買ったか。
この[ホテル]の[料理]はすばらしく、部屋もとても気に入った。 | 料理はどうだったか。
[シーメンス]は三月に[中国]で工場を開き、そこで4000人を雇っている。 | 何人を雇っているか。
[医者]はその女性に、彼女の熱の原因は[感染]だと言った。 | 熱の原因は何か。
この[映画]は長すぎるし、[物語]もひどい。 | 何が長すぎるか。
[モーツァルト]は多くのオペラを[ウィーン]で書き、1791年にそこで亡くなった。 | モーツァルトはいつ亡くなったか。
[ベルリン]行きの[列車]は二時間遅れ、誰も私たちを助けてくれなかった。 | 列車はどれだけ遅れたか。
[国連]は月曜日、[石油]の価格が5%下がったと発表した。 | 国連はいつ発表したか。
[子供たち]は本を[箱]に入れて、それを学校へ運んだ。 | 子供たちは本をどこに入れたか。
[ブラジル]は決勝で[イタリア]に勝ち、その選手たちはとても喜んだ。 | どこが決勝で勝ったか。
私の[口座]が開けないので、新しい[パスワード]を送ってください。 | 何を送ればよいか。
""",
    "ko": """
[마리 퀴리]는 1867년에 [바르샤바]에서 태어났다. | 마리 퀴리는 어디에서 태어났는가?
그녀는 [파리]로 가서 남편과 함께 [라듐]을 발견했다. | 그들은 무엇을 발견했는가?
강 옆의 오래된 [건물]은 [돌]로 지어졌고, 그 지붕은 새것이다. | 건물은 무엇으로 지어졌는가?
그 [노인]은 지난해 이 [집]을 샀고, 그는 아직 딸과 함께 거기에 산다. | 누가 집을 샀는가?
이 [호텔]의 [음식]은 훌륭했고, 우리 방도 정말 좋았다. | 음식은 어땠는가?
[지멘스]는 3월에 [중국]에 공장을 열었고, 그곳에서 4000명을 고용하고 있다. | 몇 명을 고용하고 있는가?
[의사]는 그 여성에게 열의 원인이 [감염]이라고 말했다. | 열의 원인은 무엇인가?
이 [영화]는 너무 길고 [이야기]도 나쁘다. | 무엇이 너무 긴가?
[모차르트]는 많은 오페라를 [빈]에서 썼고, 1791년에 그곳에서 죽었다. | 모차르트는 언제 죽었는가?
[베를린]으로 가는 [기차]는 두 시간 늦었고, 아무도 우리를 돕지 않았다. | 기차는 얼마나 늦었는가?
[유엔]은 월요일에 [석유] 가격이 5% 떨어졌다고 밝혔다. | 유엔은 언제 그렇게 밝혔는가?
[아이들]은 책을 [상자]에 넣고 그것을 학교로 옮겼다. | 아이들은 책을 어디에 넣었는가?
[브라질]은 결승에서 [이탈리아]를 이겼고, 그 선수들은 매우 기뻐했다. | 누가 결승에서 이겼는가?
내 [계정]을 열 수 없으니 새 [비밀번호]를 보내 주세요. | 무엇을 보내야 하는가?
""",
}
